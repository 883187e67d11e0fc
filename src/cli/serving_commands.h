#pragma once

#include "cli/commands.h"
#include "model/export.h"
#include "registry/publishing.h"
#include "serve/serve.h"

namespace tidemill::cli {

struct ExportCommand : Common {
  std::string model;
  std::string out;
  model::ExportOptions options;

  void run() const;
};

struct RegistryCommand : Common {
  std::optional<std::string> registry;
  std::optional<std::string> home;

  std::string url() const { return registry.value_or(registry::default_registry(home)); }
};

struct PublishCommand : RegistryCommand {
  std::string exported;
  registry::PublishOptions options;

  void run() const;
};

struct RollbackCommand : RegistryCommand {
  std::string name;
  std::optional<std::string> version;
  bool force = false;

  void run() const;
};

struct ReleaseCommand : RegistryCommand {
  std::string name;

  void run() const;
};

struct VersionsCommand : RegistryCommand {
  std::optional<std::string> name;

  void run() const;
};

struct ServeCommand : RegistryCommand {
  std::optional<std::string> model;
  std::vector<std::string> named_models;
  std::optional<std::string> token_file;
  serve::ServeOptions options;

  void run() const;
};

}  // namespace tidemill::cli
