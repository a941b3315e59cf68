//! The paths that were public in release 0.1.0, and have since moved or been renamed. Each module
//! here is re-exported by its namesake. Nothing else in the crate uses these.

#![allow(deprecated)]

mod adapters;

#[deprecated(since = "0.2.0", note = "see `arch::Import`")]
pub use crate::arch::Import;

pub mod prevalence {
    #[deprecated(since = "0.2.0", note = "see `prevalence::Estimator`")]
    pub use crate::prevalence::Estimator as Method;
}

pub mod model {
    pub use super::adapters::{Body, Network, NetworkFiles, Trained};
    #[deprecated(since = "0.2.0", note = "see `arch::bert`")]
    pub use crate::arch::bert::{
        Backbone, Config, Embeddings, Encoder, Family, LORA_RANK as ADAPTER_RANK,
        LORA_SCALE as ADAPTER_SCALE, Layer, LoraAdapter as Adapter, Padding,
    };
    #[deprecated(since = "0.2.0", note = "see `arch::gru`")]
    pub use crate::arch::gru::Gru;
    #[deprecated(since = "0.2.0", note = "see `ArchitectureName` and `ModelFile`")]
    pub use crate::model::{ArchitectureName as Architecture, ModelFile as Part};
}

pub mod engine {
    #[deprecated(since = "0.2.0", note = "see `watch::Stop`")]
    pub use crate::watch::Stop;

    #[deprecated(since = "0.2.0", note = "the kernels are internal")]
    pub mod cpu {
        pub use crate::arch::bert::{PackedEncoder, Workspace};
        pub use crate::kernels::{Kernel, PackedLinear, Quantised};

        pub mod rows {
            pub use crate::kernels::rows::{gelu_derivative as gelu_slope, *};
        }
    }

    #[deprecated(since = "0.2.0", note = "see `arch::TokenBudget` and `arch::bert::HalfEncoder`")]
    pub mod gpu {
        pub use crate::arch::TokenBudget as Budget;
        pub use crate::arch::bert::HalfEncoder;
    }
}

pub mod train {
    pub use super::adapters::{Start, Student, Trainable};
    #[deprecated(since = "0.2.0", note = "see `arch::bert::TrainingForm`")]
    pub use crate::arch::bert::TrainingForm as Trunk;
    #[deprecated(since = "0.2.0", note = "see `model::options`")]
    pub use crate::model::options::{
        Deploy, Keys, Loss, Schedule, TrainingMethod as Method, Tuning, Updates,
    };
    #[deprecated(since = "0.2.0", note = "see `prevalence::Profiles`")]
    pub use crate::prevalence::Profiles;
    #[deprecated(since = "0.2.0", note = "see `train::ReadMeOfTexts`")]
    pub use crate::train::ReadMeOfTexts as ReadMe;

    #[deprecated(since = "0.2.0", note = "see `arch::bag`")]
    pub mod words {
        pub use crate::arch::bag::{Document, Linear, Sample, fit};
    }
}
