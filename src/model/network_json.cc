#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "model/batcher.h"
#include "model/model_json.h"
#include "model/network.h"
#include "model/stored_files.h"

namespace tidemill::model {
namespace {

constexpr const char* kTensors = "dense.bin";

Json settings_of(const std::string& name, const sparse::Embedding& embedding) {
  Json json = {{"name", name}};
  json.update(pooling_to_json(embedding.spec()));
  json["updater"] = embedding.learned() ? Json(embedding.updater().to_string()) : Json();
  return json;
}

Json stored_embedding(const std::string& name, const sparse::Embedding& embedding,
                      StoredFiles& files) {
  Json json = settings_of(name, embedding);
  const sparse::Initializer& initializer = embedding.initializer();
  json["updater"] = embedding.updater().to_string();
  json["learned"] = embedding.learned();
  json["initializer"] = {initializer.mean, initializer.deviation, initializer.seed};
  json["separator"] = embedding.schema().separator;
  json.update(schema_to_json(embedding.schema()));
  json.update(files.store_table(embedding.table()));
  return json;
}

std::shared_ptr<sparse::Embedding> restored_embedding(const Json& json, StoredFiles& files) {
  sparse::Schema schema = schema_from_json(json);
  json.at("separator").get_to(schema.separator);
  auto embedding = std::make_shared<sparse::Embedding>(std::move(schema), pooling_from_json(json));
  embedding->set_updater(sparse::parse_updater(json.at("updater").get<std::string>()));
  const Json& initializer = json.at("initializer");
  embedding->set_initializer({initializer.at(0), initializer.at(1), initializer.at(2)});
  if (json.at("learned")) embedding->mark_learned();
  files.restore_table(json, embedding->table());
  return embedding;
}

Json recipe_of(const Network& network) {
  return Json::parse(network.dense ? network.dense->recipe() : network.stored_recipe);
}

Json stored_dense(std::vector<DenseTensor> tensors, StoredFiles& files) {
  refuse_nan(tensors);
  Json json = Json::array();
  for (const DenseTensor& tensor : tensors) {
    json.push_back({{"name", tensor.name},
                    {"type", tensor.type},
                    {"shape", tensor.shape},
                    {"updater", tensor.updater},
                    {"bytes", tensor.bytes.size()}});
  }
  files.store(kTensors, [tensors = std::move(tensors)](const WriteBytes& write) {
    for (const DenseTensor& tensor : tensors) write(std::as_bytes(std::span(tensor.bytes)));
  });
  return json;
}

void restore_dense(const Json& json, StoredFiles& files, std::vector<DenseTensor>& tensors) {
  uint64_t left = files.size(kTensors);
  for (const Json& stored : json) {
    const uint64_t bytes = stored.at("bytes");
    if (bytes > left) fail("its tensors do not match {}", kTensors);
    left -= bytes;
    tensors.push_back({stored.at("name"), stored.at("type"), stored.at("shape"),
                       stored.at("updater"), std::string(bytes, '\0')});
  }
  files.restore(kTensors, [&tensors](const ReadBytes& read) {
    for (DenseTensor& tensor : tensors) read(std::as_writable_bytes(std::span(tensor.bytes)));
    return true;
  });
}

}  // namespace

Json pooling_to_json(const sparse::PoolingSpec& spec) {
  return {{"size", spec.width}, {"layout", spec.layout_name()}, {"mode", spec.mode_name()}};
}

sparse::PoolingSpec pooling_from_json(const Json& json) {
  return sparse::PoolingSpec::named(json.at("size"), json.at("layout").get<std::string>(),
                                    json.at("mode").get<std::string>());
}

Json casts_to_json(const Network::Casts& casts) {
  Json json = Json::array();
  for (const auto& [name, cast] : casts) {
    json.push_back({{"name", name}, {"columns", cast.columns}, {"missing", cast.missing}});
  }
  return json;
}

Network::Casts casts_from_json(const Json& json) {
  Network::Casts casts;
  for (const Json& stored : json) {
    casts.emplace_back(stored.at("name"), Cast{stored.at("columns"), stored.at("missing")});
  }
  return casts;
}

Json Network::store(StoredFiles& files) const {
  Json json = {{"model", name},
               {"recipe", recipe_of(*this)},
               {"seed", seed},
               {"steps", steps},
               {"batch_size", batch_size},
               {"embeddings", Json::array()},
               {"casts", casts_to_json(casts)}};
  for (const auto& [table, embedding] : embeddings) {
    json["embeddings"].push_back(stored_embedding(table, *embedding, files));
  }
  json["tensors"] = stored_dense(dense ? dense->tensors() : stored_tensors, files);
  return json;
}

std::unique_ptr<Model> network_from_json(const Json& json, StoredFiles& files) {
  auto network = std::make_unique<Network>();
  json.at("model").get_to(network->name);
  network->stored_recipe = json.at("recipe").dump();
  json.at("seed").get_to(network->seed);
  json.at("steps").get_to(network->steps);
  network->batch_size = in_range("batch_size", json.at("batch_size"), 1, kMaxBatchSize);
  for (const Json& stored : json.at("embeddings")) {
    network->embeddings.emplace_back(stored.at("name"), restored_embedding(stored, files));
  }
  network->casts = casts_from_json(json.at("casts"));
  restore_dense(json.at("tensors"), files, network->stored_tensors);
  return network;
}

Json Network::settings_report() const {
  Json json = {{"model", name}, {"seed", seed}, {"steps", steps}, {"batch_size", batch_size}};
  if (name == kOwnModule) json["module"] = recipe_of(*this).value("class", "");
  Json& listed = json["embeddings"] = Json::array();
  for (const auto& [table, embedding] : embeddings) {
    listed.push_back(settings_of(table, *embedding));
    listed.back()["keys"] = embedding->table().counts().keys;
    listed.back()["bytes"] = embedding->table().bytes();
  }
  int64_t values = 0;
  for (const DenseTensor& tensor : dense ? dense->tensors() : stored_tensors) {
    if (!tensor.updater.empty()) continue;
    values += std::reduce(tensor.shape.begin(), tensor.shape.end(), 1L, std::multiplies());
  }
  json["dense_values"] = values;
  return json;
}

}  // namespace tidemill::model
