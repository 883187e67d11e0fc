#include "emulator/task.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/atomic_file.h"

namespace tidemill::emulator {
namespace {

const Json& only_task(const Json& settings) {
  if (!settings.contains("tasks") || !settings["tasks"].is_array() ||
      settings["tasks"].size() != 1 || !settings["tasks"][0].is_object()) {
    throw ApiError("the emulator runs jobs whose `tasks` has exactly one");
  }
  return settings["tasks"][0];
}

Json texts_in(const Json& cluster, const char* name) {
  Json values = cluster.value(name, Json::object());
  if (!values.is_object() ||
      !std::all_of(values.begin(), values.end(), std::mem_fn(&Json::is_string))) {
    throw ApiError(fmt::format("{} must map names to text", name));
  }
  return values;
}

}  // namespace

Task::Task(const Json& settings)
    : definition(only_task(settings)),
      max_retries(integer_in(definition, "max_retries", 0)),
      retry_milliseconds(integer_in(definition, "min_retry_interval_millis", 0)),
      timeout_seconds(integer_in(definition, "timeout_seconds", 0)),
      retries_on_timeout(flag_in(definition, "retry_on_timeout")) {
  text_in(definition, "task_key");
  if (definition.count("python_wheel_task") + definition.count("spark_python_task") != 1) {
    throw ApiError("the emulator runs a python_wheel_task or a spark_python_task");
  }
  const Json cluster = definition.value("new_cluster", Json());
  if (!cluster.is_object()) throw ApiError("the task needs a new_cluster");
  text_in(cluster, "spark_version");
  for (const char* const name : {"spark_conf", "spark_env_vars"}) texts_in(cluster, name);
}

std::unique_ptr<Process> Task::start(const std::string& python, const Secrets& secrets,
                                     const std::string& folder) const {
  Json task = definition;
  Json& cluster = task["new_cluster"];
  for (const char* const name : {"spark_conf", "spark_env_vars"}) {
    cluster[name] = secrets.resolved(texts_in(cluster, name));
  }
  // Unlike a command line, only its owner can read this.
  std::vector<std::string> environment = {"TIDEMILL_TASK=" + task.dump()};
  for (char** each = ::environ; *each != nullptr; ++each) {
    const std::string_view variable = *each;
    if (!variable.starts_with("TIDEMILL_") && !variable.starts_with("DATABRICKS_")) {
      environment.emplace_back(variable);
    }
  }
  std::filesystem::remove_all(folder);
  make_folders(folder);
  return std::make_unique<Process>(
      std::vector<std::string>{python, "-P", "-m", "tidemill.jobs.emulated"},
      std::move(environment), folder, folder + "/output");
}

}  // namespace tidemill::emulator
