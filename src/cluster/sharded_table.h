#pragma once

#include <memory>

#include "cluster/holdings.h"
#include "cluster/link.h"

namespace tidemill::cluster {

// Stands in for the hollow table `held`, which is the servers' table `number`. Rows that are given
// back keep part of what other workers did to them meanwhile.
std::shared_ptr<sparse::RemoteTable> sharded_table(std::shared_ptr<Link> link, uint32_t number,
                                                   const HeldTable& held);

}  // namespace tidemill::cluster
