#include "sparse/updater.h"

#include <cmath>
#include <random>

#include "support/testing.h"

namespace tidemill::sparse {
namespace {

// One weight, stepped by the rule as its paper writes it.
struct Plain {
  double w = 0;
  double a = 0;
  double b = 0;

  void step(const Updater& u, double g) {
    const double rate = u.learning_rate;
    switch (u.kind) {
      case Updater::Kind::kSgd:
        w -= rate * g;
        break;
      case Updater::Kind::kEma:
        w = (1 - u.momentum) * w + u.momentum * g;
        break;
      case Updater::Kind::kAdaGrad:
        g += u.l2 * w;
        a += g * g;
        if (a + u.epsilon != 0) w -= rate * g / std::sqrt(a + u.epsilon);
        break;
      case Updater::Kind::kAdam:
        a = u.beta1 * a + (1 - u.beta1) * g;
        b = u.beta2 * b + (1 - u.beta2) * g * g;
        w -= rate * a / (std::sqrt(b) + u.epsilon);
        break;
      case Updater::Kind::kFtrl:
        a += g - (std::sqrt(b + g * g) - std::sqrt(b)) / rate * w;
        b += g * g;
        w = std::abs(a) <= u.l1
                ? 0
                : -(a - std::copysign(u.l1, a)) / ((u.beta + std::sqrt(b)) / rate + u.l2);
    }
  }
};

// Gradients start at 0, where a careless rule divides 0 by 0.
constexpr std::array kScales = {0.0F, 1.0F, -0.5F, 0.01F, 2.0F};
constexpr float kGuard = 12345;

class Updaters : public testing::TestWithParam<const char*> {};

TEST_P(Updaters, StepRowsOfEveryWidthAsTheFormulaDoes) {
  const Updater updater = parse_updater(GetParam());
  on_every_target([&] {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    for (const uint32_t width : {1, 2, 3, 4, 5, 8, 13, 16, 29, 64, 156}) {
      std::vector<float> row(2 + width * (1 + updater.state_size()));
      row.front() = row.back() = kGuard;
      std::vector<Plain> plain(width);
      for (uint32_t i = 0; i < width; ++i) plain[i].w = row[1 + i] = normal(random);
      for (const float scale : kScales) {
        std::vector<float> gradient(width);
        for (uint32_t i = 0; i < width; ++i) {
          plain[i].step(updater, scale * (gradient[i] = normal(random)));
        }
        update_rows(updater, {1, width}, std::array{row.data()},
                    std::array<const float*, 1>{gradient.data()}.data(), scale);
        for (uint32_t i = 0; i < width; ++i) ASSERT_NEAR(row[1 + i], plain[i].w, 1e-5) << width;
      }
      EXPECT_TRUE(row.front() == kGuard && row.back() == kGuard);
    }
  });
}

TEST_P(Updaters, StepAnyNumberOfScalarsAsTheFormulaDoes) {
  const Updater updater = parse_updater(GetParam());
  const size_t stride = 2 + updater.state_size();
  on_every_target([&] {
    for (const size_t count : {0, 1, 7, 16, 39, 64, 65, 200}) {
      std::vector<float> memory(count * stride);
      std::vector<float*> rows(count);
      std::vector<Plain> plain(count);
      for (size_t i = 0; i < count; ++i) {
        rows[i] = &memory[i * stride];
        plain[i].w = rows[i][0] = std::sin(static_cast<float>(i));
        rows[i][stride - 1] = kGuard;
      }
      for (const float gradient : kScales) {
        update_scalars(updater, rows, gradient);
        for (size_t i = 0; i < count; ++i) {
          plain[i].step(updater, gradient);
          ASSERT_NEAR(rows[i][0], plain[i].w, 1e-5) << count;
          ASSERT_EQ(rows[i][stride - 1], kGuard);
        }
      }
    }
  });
}

TEST_P(Updaters, ReadBackFromTheirText) {
  const std::string text = parse_updater(GetParam()).to_string();
  EXPECT_EQ(parse_updater(text).to_string(), text);
}

INSTANTIATE_TEST_SUITE_P(
    Rules, Updaters,
    testing::Values("sgd:learning_rate=0.1", "ema:momentum=0.1", "adagrad:learning_rate=0.1",
                    "adagrad:learning_rate=0.1,epsilon=0.5,l2=0.1",
                    "adam:learning_rate=0.01,beta1=0.9,beta2=0.999,epsilon=1e-8", "ftrl:alpha=0.5",
                    "ftrl:alpha=0.5,beta=1,l1=0.3,l2=2"));

TEST(ParseUpdater, NamesWhatIsWrong) {
  EXPECT_THAT([] { parse_updater("adamw"); }, fails_with("choose from sgd, adagrad"));
  EXPECT_THAT([] { parse_updater("ftrl:alfa=1"); }, fails_with("'alfa' is not a setting of ftrl"));
  EXPECT_THAT([] { parse_updater("ftrl:alpha"); }, fails_with("alpha=NUMBER"));
  EXPECT_THAT([] { parse_updater("sgd:learning_rate=nan"); }, fails_with("cannot be nan"));
}

}  // namespace
}  // namespace tidemill::sparse
