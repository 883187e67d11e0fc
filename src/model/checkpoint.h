#pragma once

#include <memory>
#include <optional>

#include "io/location.h"
#include "model/generation_writer.h"
#include "model/model.h"
#include "model/network_maker.h"

namespace tidemill::model {

// The version of a checkpoint whose tables are in shards.
constexpr int kShardedVersion = 3;

// Verifies every byte. A model that is replaced meanwhile is read again. Its ancestor is what was
// read. Without a `maker`, a network cannot score.
std::shared_ptr<Model> load_checkpoint(const io::Location& folder, int threads = 0,
                                       NetworkMaker* maker = nullptr, sparse::Shard shard = {});

// Gives the hollow tables of `model` the rows that they have in a checkpoint of it.
void load_rows(const Generation& generation, sparse::Shard shard, Model& model, int threads);

// Writes all that `files` has not been told to leave out.
void write_checkpoint(const Model& model, StoredFiles& files, GenerationWriter& writer,
                      int threads);

// That of the ancestor, if it is in this folder.
std::optional<std::string> generation_to_replace(const std::optional<Ancestor>& ancestor,
                                                 const io::Location& folder);

// A continued model replaces its ancestor only if no other run has meanwhile. Returns the ancestor
// for a later save of the same model.
std::optional<Ancestor> save_checkpoint(const Model& model, const std::optional<Ancestor>& ancestor,
                                        const io::Location& folder, int threads = 0);

}  // namespace tidemill::model
