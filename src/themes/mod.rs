//! What a text speaks of, and whether it praises or blames it. It knows no architecture.
//!
//! A text is split into clauses, and each is read once. A theme becomes a probe, which is matched with
//! every clause. A small head that all themes share turns the matches into an opinion, and training adds
//! terms for each of a user's themes. Each module depends only on those declared above it.

mod spans;
mod theme;
mod vectors;

mod clusters;
mod weights;

mod reading;

mod probe;

mod matcher;

mod examples;
mod regression;
mod topics;

mod training;

pub use examples::{Example, Examples, Mentions};
pub use matcher::{Matcher, Verdict};
pub use theme::{Theme, Themes};
pub use topics::{Topic, TopicSample};
pub use training::{TrainedThemes, train};
pub use weights::Weights;
