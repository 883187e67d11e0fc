#include "features/feature_row.h"

#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/times.h"
#include "features/feature_set.h"
#include "features/json_message.h"

namespace tidemill::features {
namespace {

using Item = ValueType::Item;
using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

void expect(const Reader& reader, Wire wire) {
  if (reader.wire_type() != wire) throw protozero::exception();
}

std::string_view bytes_of(Reader& reader) {
  expect(reader, Wire::length_delimited);
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

Reader message_of(Reader& reader) {
  const std::string_view bytes = bytes_of(reader);
  return {bytes.data(), bytes.size()};
}

int64_t integer_of(Reader& reader) {
  expect(reader, Wire::varint);
  return reader.get_int64();
}

Cell integer_cell(Item item, int64_t number) {
  if (item == Item::kInt32) number = static_cast<int32_t>(number);
  return Cell::of({item}, item == Item::kBool ? int64_t{number != 0} : number);
}

Cell read_item(Reader& reader, Item item) {
  if (item == Item::kDouble || item == Item::kFloat) {
    expect(reader, item == Item::kDouble ? Wire::fixed64 : Wire::fixed32);
    return Cell::of({item}, 0, item == Item::kDouble ? reader.get_double() : reader.get_float());
  }
  if (item > Item::kString) return integer_cell(item, integer_of(reader));
  Cell cell = Cell::of({item});
  cell.text = bytes_of(reader);
  return cell;
}

void read_list(Reader list, Cell& cell) {
  const Item item = cell.type.item;
  const auto add = [&](Cell each) {
    if (cell.items.size() == kMaxMessageValues) fail("it has over {} values", kMaxMessageValues);
    cell.items.push_back(std::move(each));
  };
  while (list.next(1)) {
    if (item <= Item::kString || list.wire_type() != Wire::length_delimited) {
      add(read_item(list, item));
    } else if (item == Item::kDouble) {
      for (const double real : list.get_packed_double()) add(Cell::of({item}, 0, real));
    } else if (item == Item::kFloat) {
      for (const float real : list.get_packed_float()) add(Cell::of({item}, 0, real));
    } else {
      for (const int64_t number : list.get_packed_int64()) add(integer_cell(item, number));
    }
  }
}

// Its fields 1 to 7 are in the order of Item, and 11 to 17 are their lists.
Cell read_cell(Reader value) {
  Cell cell{Cell::Kind::kNull};
  while (value.next()) {
    const uint32_t tag = value.tag();
    if (tag <= 7) {
      cell = read_item(value, static_cast<Item>(tag - 1));
    } else if (tag >= 11 && tag <= 17) {
      const ValueType type = {static_cast<Item>(tag - 11), true};
      if (cell.kind != Cell::Kind::kTyped || cell.type != type) cell = Cell::of(type);
      read_list(message_of(value), cell);
    } else {
      cell = {Cell::Kind::kOther};
      value.skip();
    }
  }
  return cell;
}

Cell read_time(Reader timestamp) {
  int64_t seconds = 0;
  int64_t nanoseconds = 0;
  while (timestamp.next()) {
    if (timestamp.tag() > 2) {
      timestamp.skip();
    } else {
      int64_t& number = timestamp.tag() == 1 ? seconds : nanoseconds;
      number = integer_of(timestamp);
    }
  }
  if (seconds < kEarliestTime / 1000 || seconds > -kEarliestTime / 250 || nanoseconds < 0 ||
      nanoseconds >= 1'000'000'000) {
    fail("{} is out of range", kEventTime);
  }
  return Cell::of(kTime, seconds * 1'000'000 + nanoseconds / 1000);
}

}  // namespace

bool may_be_feature_row(std::string_view bytes) {
  return !bytes.empty() && std::string_view("\x12\x1a\x32\x3a").find(bytes[0]) != std::string::npos;
}

void read_feature_row(std::string_view bytes,
                      const std::function<void(std::string_view, Cell&)>& each) {
  try {
    for (Reader row(bytes.data(), bytes.size()); row.next();) {
      Cell cell{Cell::Kind::kNull};
      std::string_view name;
      if (row.tag() == 2) {
        for (Reader field = message_of(row); field.next();) {
          if (field.tag() == 1) {
            name = bytes_of(field);
          } else if (field.tag() == 2) {
            cell = read_cell(message_of(field));
          } else {
            field.skip();
          }
        }
      } else if (row.tag() == 3) {
        name = kEventTime;
        cell = read_time(message_of(row));
      } else if (row.tag() == 6) {
        name = "feature_set";
        cell = {Cell::Kind::kText, std::string(bytes_of(row))};
      } else {
        row.skip();
        continue;
      }
      each(name, cell);
    }
  } catch (const protozero::exception&) {
    fail("it is neither a JSON object nor a FeatureRow");
  }
}

}  // namespace tidemill::features
