#include "serve/feature_source.h"

#include "net/exchange.h"

namespace tidemill::serve {

features::OnlineAnswer FeatureSource::read(const std::string& project,
                                           const features::OnlineRequest& request) {
  try {
    return reader(project).read(request);
  } catch (const Error&) {
    fail_request();
  }
}

features::OnlineReader& FeatureSource::reader(const std::string& project) {
  const std::scoped_lock lock(mutex_);
  return readers_.try_emplace(project, store_, project).first->second;
}

void fail_request() {
  try {
    throw;
  } catch (const features::Unavailable& error) {
    throw net::HttpError(503, error.what());
  } catch (const net::HttpError&) {
    throw;
  } catch (const Error& error) {
    throw net::HttpError(400, error.what());
  }
}

}  // namespace tidemill::serve
