#include "net/client.h"

#include <curl/curl.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::net {
namespace {

size_t take_body(char* data, size_t /*one*/, size_t size, void* answer) {
  constexpr size_t kLargest = 64 << 20;
  std::string& body = static_cast<Answer*>(answer)->body;
  return body.append(data, size).size() > kLargest ? 0 : size;
}

size_t take_header(char* data, size_t /*one*/, size_t size, void* answer) {
  const std::string_view line(data, size);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<Answer*>(answer)->headers[lower(line.substr(0, colon))] =
        trim(line.substr(colon + 1));
  }
  return size;
}

// Runs the transfer, and is woken at once by `stop`.
CURLcode perform(CURL* transfer, const std::stop_token& stop) {
  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi(curl_multi_init(),
                                                                    curl_multi_cleanup);
  const std::stop_callback wake(stop, [&] { curl_multi_wakeup(multi.get()); });
  curl_multi_add_handle(multi.get(), transfer);
  int count = 0;
  while (curl_multi_perform(multi.get(), &count) == CURLM_OK && count > 0 &&
         !stop.stop_requested()) {
    curl_multi_poll(multi.get(), nullptr, 0, 1000, nullptr);
  }
  const CURLMsg* const done = curl_multi_info_read(multi.get(), &count);
  const CURLcode result = done != nullptr ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi.get(), transfer);
  return result;
}

}  // namespace

Answer send(const Call& call, const std::stop_token& stop) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) fail("cannot start libcurl: {}", curl_easy_strerror(started));
  Answer answer;
  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : call.headers) {
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  }
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> transfer(curl_easy_init(),
                                                                     curl_easy_cleanup);
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(transfer.get(), option, value);
  };
  set(CURLOPT_URL, call.url.c_str());
  set(CURLOPT_CUSTOMREQUEST, call.method.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  if (!call.body.empty()) {
    set(CURLOPT_POSTFIELDS, call.body.data());
    set(CURLOPT_POSTFIELDSIZE, static_cast<long>(call.body.size()));
  }
  if (call.tls.authority) set(CURLOPT_CAINFO, call.tls.authority->c_str());
  if (call.tls.certificate) set(CURLOPT_SSLCERT, call.tls.certificate->c_str());
  if (call.tls.key) set(CURLOPT_SSLKEY, call.tls.key->c_str());
  set(CURLOPT_PROXY, "");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 5L);
  set(CURLOPT_TIMEOUT, static_cast<long>(call.deadline.count()));
  set(CURLOPT_ERRORBUFFER, error.data());
  set(CURLOPT_WRITEFUNCTION, take_body);
  set(CURLOPT_WRITEDATA, &answer);
  set(CURLOPT_HEADERFUNCTION, take_header);
  set(CURLOPT_HEADERDATA, &answer);
  if (const CURLcode result = perform(transfer.get(), stop); result != CURLE_OK) {
    fail("{}", error[0] != '\0' ? error.data() : curl_easy_strerror(result));
  }
  curl_easy_getinfo(transfer.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  return answer;
}

std::string percent_encoded(std::string_view text) {
  const std::string whole(text);
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, whole.c_str(), static_cast<int>(whole.size())), curl_free);
  return encoded.get();
}

}  // namespace tidemill::net
