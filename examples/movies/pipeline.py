"""From rating events to a published model of who will like which film, a year at a time."""

import tidemill as tm
from tidemill import _, n, transmute
from tidemill.features import (
    DerivedSet,
    EventStoreSource,
    FeatureSet,
    PropertySource,
    Window,
    WindowSet,
)
from tidemill.pipeline import EventInput, FeatureInput, ModelOutput, Module

# Features are declared once, for training and for serving.
ratings = EventStoreSource("movies", "user", "rate", columns={"movie": "targetEntityId"})
liked = _.stars >= 4
so_far = {"ratings": Window(n(_)), "likes": Window(liked.sum())}
users = WindowSet(
    "users",
    {"user": "string"},
    {"stars": "double"},
    so_far | {"last_stars": Window(_.stars.last())},
    source=EventStoreSource("movies", "user", "rate"),
)
movies = WindowSet("movies", {"movie": "string"}, {"stars": "double"}, so_far, source=ratings)
about = FeatureSet(
    "about",
    {"movie": "string"},
    {"year": "int64", "genres": "list<string>"},
    source=PropertySource("movies", "movie"),
)
# The share of likes in twentieths, drawn toward a half while there are few ratings.
taste = DerivedSet(
    "taste",
    ["users:ratings", "users:likes", "movies:ratings", "movies:likes"],
    {
        "user": (20 * (_.users__likes + 2) / (_.users__ratings + 4)).round(),
        "movie": (20 * (_.movies__likes + 2) / (_.movies__ratings + 4)).round(),
    },
)


class Ratings(EventInput):
    connection = "events"
    app = "movies"
    event_names = ("rate",)
    properties = {"stars": float}
    start = "{date}"
    until = property(lambda self: self.date.replace(year=self.date.year + 1))


class Labelled(Module):
    requires = (Ratings,)

    def run(self, inputs):
        return inputs[Ratings] >> transmute(
            user=_.entityId, movie=_.targetEntityId, event_timestamp=_.eventTime, liked=liked
        )


class TrainingSet(FeatureInput):
    """Each rating, with its features as they were just before it."""

    requires = (Labelled,)
    connection = "features"
    feature_sets = (users, movies, about, taste)
    features = ("users:ratings", "users:last_stars", "movies:ratings", "about:*", "taste:*")
    full_feature_names = True


class Train(Module):
    requires = (TrainingSet,)

    def run(self, inputs):
        if earlier := self.previous_path():
            return tm.train(inputs[TrainingSet], from_=earlier)
        counts = ["users__ratings", "movies__ratings"]
        return tm.train(
            inputs[TrainingSet],
            "liked",
            model="fm",
            ignore=["event_timestamp"],
            numeric=counts,
            categorical=["users__last_stars"],
            max_feature_age=3,
        )


class Publish(ModelOutput):
    requires = (Train,)
    connection = "models"
    name = "movies"
    version = "{date:%Y}"
