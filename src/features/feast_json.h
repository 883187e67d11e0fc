#pragma once

#include <string>
#include <string_view>

#include "features/online_reader.h"

// The bodies of Feast's /get-online-features and /push.
namespace tidemill::features {

OnlineRequest read_online_request(std::string_view body);
std::string answer_json(const OnlineAnswer& answer);

struct Push {
  std::string set;
  // A JSON object for each row.
  std::vector<std::string> rows;
  bool online = true;
  bool offline = true;
};

Push read_push(std::string_view body);

}  // namespace tidemill::features
