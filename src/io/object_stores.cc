#include "io/object_stores.h"

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/util/uri.h>

#include "base/arrow_status.h"
#include "base/environment.h"

namespace tidemill::io {
namespace {

struct Endpoint {
  std::string scheme;
  std::string authority;
};

std::optional<Endpoint> endpoint_in(const char* variable) {
  const auto url = environment(variable);
  if (!url) return std::nullopt;
  const auto parsed = arrow::util::Uri::FromString(*url);
  if (!parsed.ok() || !parsed->scheme().starts_with("http")) {
    fail("{} must start with http:// or https://", variable);
  }
  return Endpoint{parsed->scheme(),
                  parsed->host() + (parsed->port() < 0 ? "" : ":" + parsed->port_text())};
}

ObjectStore open_azure(std::string_view authority, const std::string& context) {
  arrow::fs::AzureOptions options;
  const size_t at = authority.find('@');
  const std::string_view host = at == std::string_view::npos ? "" : authority.substr(at + 1);
  options.account_name = host.empty() ? environment("AZURE_STORAGE_ACCOUNT_NAME").value_or("")
                                      : std::string(host.substr(0, host.find('.')));
  if (options.account_name.empty()) {
    fail("{}: set AZURE_STORAGE_ACCOUNT_NAME, or write abfss://CONTAINER@ACCOUNT.{}", context,
         "dfs.core.windows.net/PATH");
  }
  if (auto endpoint = endpoint_in("AZURE_STORAGE_ENDPOINT")) {
    // Arrow puts the account before an authority that starts with a dot, and else in the path.
    std::string& server = endpoint->authority;
    if (server.starts_with(options.account_name + ".")) server.erase(0, server.find('.'));
    options.blob_storage_scheme = options.dfs_storage_scheme = endpoint->scheme;
    options.blob_storage_authority = server;
    if (server.starts_with(".blob.")) server.replace(1, 4, "dfs");
    options.dfs_storage_authority = server;
  }
  if (const auto key = environment("AZURE_STORAGE_ACCOUNT_KEY")) {
    check(options.ConfigureAccountKeyCredential(*key), context);
  } else if (const auto token = environment("AZURE_STORAGE_SAS_TOKEN")) {
    check(options.ConfigureSASCredential(token->starts_with('?') ? *token : "?" + *token), context);
  }
  return {unwrap(arrow::fs::AzureFileSystem::Make(options), context),
          std::string(authority.substr(0, at))};
}

ObjectStore open_google(std::string_view bucket, const std::string& context) {
  const auto emulator = endpoint_in("STORAGE_EMULATOR_HOST");
  auto options = emulator ? arrow::fs::GcsOptions::Anonymous() : arrow::fs::GcsOptions::Defaults();
  if (emulator) {
    options.scheme = emulator->scheme;
    options.endpoint_override = emulator->authority;
  }
  options.retry_limit_seconds = 30;
  return {unwrap(arrow::fs::GcsFileSystem::Make(options), context), std::string(bucket)};
}

}  // namespace

ObjectStore open_object_store(std::string_view scheme, std::string_view authority,
                              std::string_view query, const std::string& context) {
  if (query.empty()) {
    if (scheme == "az" || scheme == "abfs" || scheme == "abfss") {
      return open_azure(authority, context);
    }
    if (scheme == "gs") return open_google(authority, context);
  }
  if (scheme == "s3") check(arrow::fs::EnsureS3Initialized(), context);
  ObjectStore store;
  const std::string root = fmt::format("{}://{}{}", scheme, authority, query);
  store.files = unwrap(arrow::fs::FileSystemFromUri(root, &store.path), context);
  if (store.path.ends_with('/')) store.path.pop_back();
  return store;
}

void close_object_stores() { std::ignore = arrow::fs::EnsureS3Finalized(); }

}  // namespace tidemill::io
