//! The method `auto`: it takes each part of a sketch through the estimator that its priors name.

use super::audit::Correction;
use super::belief::Belief;
use super::flagged::{FlagPrior, Genuine};
use super::priors::ErrorModel;
use super::summary::VersionSummary;
use super::{Sketch, confusion, multiclass, regimes};
use crate::Result;
use crate::support::watch::Watch;

/// The parts that one estimator reads together.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Format1,
    Home,
    NewSite,
}

impl Family {
    fn of(part: &VersionSummary) -> Self {
        match part.priors().map(|priors| &priors.errors) {
            None => Self::Format1,
            Some(ErrorModel::Site(_)) => Self::NewSite,
            Some(ErrorModel::Regimes(_) | ErrorModel::Shifted { .. }) => Self::Home,
        }
    }
}

/// Where several versions meet, the one with the most rows speaks for them.
pub(super) fn largest<'a>(parts: &[&'a VersionSummary]) -> Option<&'a VersionSummary> {
    parts.iter().copied().max_by_key(|part| (part.rows(), part.ood))
}

impl Sketch {
    /// Gives a belief for each class, or none if every row was flagged.
    pub(super) fn beliefs(&self, watch: &dyn Watch) -> Result<Vec<Belief>> {
        let genuine = self.genuine();
        let mut beliefs = self.beliefs_of_genuine_rows(&genuine, watch)?;
        beliefs.iter_mut().for_each(|it| genuine.allow_for_the_rest(it, self.labels().len()));
        if let [second] = &beliefs[..] {
            beliefs.insert(0, second.mirrored());
        }
        Ok(beliefs)
    }

    /// Of two classes, it gives only the belief about the second.
    pub(super) fn beliefs_of_genuine_rows(
        &self,
        genuine: &Genuine,
        watch: &dyn Watch,
    ) -> Result<Vec<Belief>> {
        if self.rows() == 0 {
            return Ok(Vec::new());
        }
        let Some(adjustment) = self.adjustment() else { return self.unadjusted(genuine, watch) };
        let apartness = adjustment.table.apartness(self);
        match &adjustment.correction {
            Correction::Site { groups, table } => {
                let prior = table.toward(groups, apartness);
                Ok(vec![prior.belief(&Vec::from_iter(self.parts()), genuine, apartness)])
            }
            Correction::Residuals(residuals) => {
                let mut beliefs = self.unadjusted(genuine, watch)?;
                residuals.apply(&mut beliefs, self, genuine, apartness);
                Ok(beliefs)
            }
        }
    }

    fn unadjusted(&self, genuine: &Genuine, watch: &dyn Watch) -> Result<Vec<Belief>> {
        let mut joined = Vec::<Belief>::new();
        for family in [Family::Format1, Family::Home, Family::NewSite] {
            let parts = Vec::from_iter(self.parts().iter().filter(|it| Family::of(it) == family));
            let Some(main) = largest(&parts).filter(|part| part.rows() > 0) else { continue };
            let genuine = genuine.among(&parts);
            let mut beliefs = match main.priors().map(|priors| &priors.errors) {
                Some(ErrorModel::Site(site)) => vec![site.belief(&parts, &genuine, 1.0)],
                _ if self.labels().len() == 2 => vec![regimes::belief(&parts, watch)?],
                _ => multiclass::beliefs(&parts, watch)?,
            };
            if let Some(priors) = main.priors().filter(|_| family == Family::Home) {
                confusion::widen(&mut beliefs, &parts, &main.calibration, priors.trusted_rows);
                genuine.include(&mut beliefs, &parts, &main.calibration);
            }
            joined = match joined.is_empty() {
                true => beliefs,
                false => joined.into_iter().zip(beliefs).map(|(a, b)| a.joined(b)).collect(),
            };
        }
        Ok(joined)
    }

    /// Judges the flagged rows. Those of format 1 are left to its own estimators.
    pub(super) fn genuine(&self) -> Genuine {
        let parts = Vec::from_iter(self.parts().iter().filter(|part| part.priors().is_some()));
        let own = || Some(&largest(&parts)?.priors()?.flags);
        let prior: Option<&FlagPrior> = self.adjustment().map(|it| &it.flags).or_else(own);
        prior.filter(|_| self.ood() > 0).map(|prior| prior.genuine(&parts)).unwrap_or_default()
    }

    /// Whether far more rows are flagged than the model's false alarms can explain.
    pub fn has_unexpected_flags(&self) -> bool {
        const MIN_ROWS: f64 = 5.0;
        const MIN_SHARE: f64 = 0.15;
        let least = MIN_ROWS.max(MIN_SHARE * (self.rows() + self.ood()) as f64);
        self.ood() as f64 >= least && self.has_model() && self.genuine().unexplained >= least
    }

    pub(super) fn has_model(&self) -> bool {
        self.parts().iter().any(|part| part.origin.is_some())
    }
}
