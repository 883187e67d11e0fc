#include "base/team.h"

#include "base/error.h"
#include "base/parallel.h"

namespace tidemill {

void Team::for_each(size_t count, const std::function<void(size_t)>& task) const {
  TaskList tasks(count, task);
  if (parallel_for_ == nullptr || count < 2) {
    tasks.work();
  } else {
    const Range work = [](int64_t, int64_t, void* list) { static_cast<TaskList*>(list)->work(); };
    if (parallel_for_(0, static_cast<int64_t>(count), 1, work, &tasks) != 0) {
      fail("PyTorch could not start its threads");
    }
  }
  tasks.throw_failure();
}

}  // namespace tidemill
