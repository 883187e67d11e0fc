#include "sparse/updater.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace tidemill::sparse {
namespace {

struct Setting {
  std::string name;
  float Updater::* member;
  bool may_be_zero = true;
  float below = INFINITY;
};

struct Rule {
  std::string name;
  uint32_t state_size;
  std::vector<Setting> settings;
};

// In the order of Updater::Kind.
const std::array<Rule, 5>& rules() {
  static const Setting kRate{"learning_rate", &Updater::learning_rate, false};
  static const Setting kL2{"l2", &Updater::l2};
  static const std::array<Rule, 5> kRules = {{
      {"sgd", 0, {kRate}},
      {"adagrad", 1, {kRate, {"epsilon", &Updater::epsilon}, kL2}},
      {"adam",
       2,
       {kRate,
        {"beta1", &Updater::beta1, true, 1},
        {"beta2", &Updater::beta2, true, 1},
        {"epsilon", &Updater::epsilon, false}}},
      {"ftrl",
       2,
       {{"alpha", &Updater::learning_rate, false},
        {"beta", &Updater::beta},
        {"l1", &Updater::l1},
        kL2}},
      {"ema", 0, {{"momentum", &Updater::momentum, true, std::nextafter(1.0F, 2.0F)}}},
  }};
  return kRules;
}

const Rule& rule_of(const Updater& updater) {
  return rules().at(static_cast<size_t>(updater.kind));
}

template <class Choices>
const auto& choose(const Choices& choices, std::string_view name, std::string_view what) {
  std::vector<std::string> names;
  for (const auto& choice : choices) {
    if (equal_ignoring_case(choice.name, trim(name))) return choice;
    names.push_back(choice.name);
  }
  fail("{} is not {}; choose from {}", quote(name), what, list_names(names));
}

}  // namespace

uint32_t Updater::state_size() const { return rule_of(*this).state_size; }

std::string_view Updater::name() const { return rule_of(*this).name; }

std::string Updater::to_string() const {
  std::string text(name());
  char separator = ':';
  for (const Setting& setting : rule_of(*this).settings) {
    text +=
        fmt::format("{}{}={}", std::exchange(separator, ','), setting.name, this->*setting.member);
  }
  return text;
}

Updater parse_updater(std::string_view text, std::span<const Updater> defaults) {
  const size_t colon = text.find(':');
  const Rule& rule = choose(rules(), text.substr(0, colon), "an updater");
  Updater updater{static_cast<Updater::Kind>(&rule - rules().data())};
  const auto preset = std::ranges::find(defaults, updater.kind, &Updater::kind);
  if (preset != defaults.end()) updater = *preset;
  if (colon != std::string_view::npos) {
    for (const std::string_view item : split(text.substr(colon + 1), ',')) {
      const std::vector<std::string_view> sides = split(item, '=');
      const Setting& setting = choose(rule.settings, sides.front(), "a setting of " + rule.name);
      const std::optional<double> value = parse_number(trim(sides.back()));
      if (sides.size() != 2 || !value) fail("{} is not {}=NUMBER", quote(item), setting.name);
      updater.*setting.member = static_cast<float>(*value);
    }
  }
  for (const Setting& setting : rule.settings) {
    const float value = updater.*setting.member;
    if (!(value >= 0 && value < setting.below) || (value == 0 && !setting.may_be_zero)) {
      fail("{} of {} cannot be {}", setting.name, rule.name, value);
    }
  }
  return updater;
}

}  // namespace tidemill::sparse
