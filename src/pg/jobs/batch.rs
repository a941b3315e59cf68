//! Scoring some rows of one part, and writing their opinions.
//!
//! A row is locked only after it was scored, and is never waited for. So no writer waits for a
//! model, and a job waits for no writer.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::target::{EQUALS, Place, Rows, Target, stamp};
use crate::opinion::Opinion;
use crate::pg::catalog::{self, Version};
use crate::pg::error::Result;
use crate::pg::scorer::themes::{Asked, Names};
use crate::pg::scorer::{self, TextPrefix};
use crate::pg::server::text::Bounded;
use crate::pg::server::{snapshot, spi};
use crate::pg::{recalibration, runtime};

/// The deadline is looked at after about this many bytes for each text that is scored at once.
const BYTES_PER_TEXT: usize = 128;

/// What became of a batch's rows.
#[derive(Default)]
pub struct Outcome {
    pub written: usize,
    /// The rows that were edited, moved or deleted meanwhile. Only a new search can find them.
    pub lost: usize,
    pub locked: Vec<Place>,
    /// The places at which a trigger has left a row without its opinion.
    pub refused: Vec<Place>,
    /// The rows that the deadline left no time for.
    pub unreached: Vec<Place>,
}

impl Outcome {
    pub fn add(&mut self, other: Self) {
        self.written += other.written;
        self.lost += other.lost;
        self.locked.extend(other.locked);
        self.refused.extend(other.refused);
        self.unreached.extend(other.unreached);
    }
}

pub struct Batch<'a> {
    target: &'a Target,
    rows: Rows,
    version: &'a Version,
    stamp: String,
    deadline: Option<Instant>,
    /// The opinions of each text that was scored.
    scored: HashMap<String, Opinions>,
}

/// All that a version says of one text. A classifier gives one opinion.
type Opinions = Vec<Opinion>;

struct Row {
    place: Place,
    body: String,
    /// Its stored opinions with the new calibration, if the same weights made them.
    converted: Option<Opinions>,
}

impl<'a> Batch<'a> {
    pub fn new(
        target: &'a Target,
        rows: Rows,
        version: &'a Version,
        deadline: Option<Instant>,
    ) -> Self {
        let stamp = stamp(&version.origin);
        Self { target, rows, version, stamp, deadline, scored: HashMap::new() }
    }

    /// Gives an opinion to those of these rows that still need one. No text is scored twice.
    pub fn run(&mut self, places: &[Place]) -> Result<Outcome> {
        // While this snapshot is held, vacuum cannot give a place to another row.
        snapshot::refreshed(|| {
            let mut outcome = Outcome::default();
            let rows = self.read(places, &mut outcome)?;
            self.score(&rows)?;
            let (ready, unreached): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|row| self.opinions(row).is_some());
            outcome.unreached.extend(unreached.iter().map(|row| row.place));
            let missed = self.write(&ready, &mut outcome)?;

            // An update of any column moves a row, and a busy one would never be caught otherwise.
            let mut moved = Vec::new();
            for (old, new) in missed.iter().zip(self.latest_places(&missed)?) {
                if *old == new { outcome.locked.push(new) } else { moved.push(new) }
            }
            let rows = self.read(&moved, &mut outcome)?;
            let (ready, edited): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|row| self.opinions(row).is_some());
            let missed = self.write(&ready, &mut outcome)?;
            outcome.lost += edited.len() + missed.len();
            Ok(outcome)
        })
    }

    /// Selects the rows at `places`. Without the range, a small table would be read whole.
    fn at(&self, places: &[Place]) -> String {
        let [first, last] =
            [places.iter().min(), places.iter().max()].map(|it| *it.unwrap_or(&Place(0, 0)));
        let list = Vec::from_iter(places.iter().map(|place| format!("\"{place}\""))).join(",");
        format!(
            "{} AND t.ctid {EQUALS} ANY ('{{{list}}}'::pg_catalog.tid[])
             AND t.ctid OPERATOR(pg_catalog.>=) '{first}'::pg_catalog.tid
             AND t.ctid OPERATOR(pg_catalog.<=) '{last}'::pg_catalog.tid",
            self.rows.filter
        )
    }

    fn read(&self, places: &[Place], outcome: &mut Outcome) -> Result<Vec<Row>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT t.ctid::pg_catalog.text, {}, {} FROM {} AS t WHERE {} AND {}",
            self.target.body,
            self.target.opinions_as_lines(),
            self.rows.table,
            self.at(places),
            self.target.is_stale(),
        );
        let rows = spi::execute(&sql, &[&self.stamp], |row| {
            let stored = row.optional::<Bounded<{ 1 << 20 }>>(2)?;
            Ok((Place::in_column(row, 0)?, row.get::<TextPrefix>(1)?.0, stored))
        })?;
        outcome.lost += places.len().saturating_sub(rows.len());
        let row = |(place, body, stored): (Place, String, Option<Bounded<_>>)| {
            let converted = stored.map(|it| self.converted(&it.0)).transpose()?;
            Ok(Row { place, body, converted: converted.flatten() })
        };
        rows.into_iter().map(row).collect()
    }

    /// An empty line stands for NULL, and so it has to be scored.
    fn converted(&self, lines: &str) -> Result<Option<Opinions>> {
        let convert = |line: &str| {
            let Ok(stored) = line.parse::<Opinion>() else { return Ok(None) };
            let is_alike = recalibration::can_recalibrate(&stored, self.version)?;
            is_alike.then(|| recalibration::recalibrated(&stored, self.version)).transpose()
        };
        lines.split('\n').map(convert).collect()
    }

    fn opinions<'b>(&'b self, row: &'b Row) -> Option<&'b Opinions> {
        row.converted.as_ref().or_else(|| self.scored.get(&row.body))
    }

    /// Scores the rows that have no opinion yet, until the deadline but at least some.
    fn score(&mut self, rows: &[Row]) -> Result<()> {
        let waiting = rows.iter().filter(|row| self.opinions(row).is_none());
        let mut texts = &Vec::from_iter(waiting.map(|row| row.body.as_str()))[..];
        let is_late = || self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        while !texts.is_empty() && (self.scored.is_empty() || !is_late()) {
            let (at_once, mut bytes) = (runtime::batch_rows(), 0);
            let fits = |text: &&&str| {
                let has_room = self.deadline.is_none() || bytes < at_once * BYTES_PER_TEXT;
                bytes += text.len();
                has_room
            };
            let (now, later) = texts.split_at(texts.iter().take(at_once).take_while(fits).count());
            let opinions = if self.target.is_array && self.version.manifest.themes.is_some() {
                Asked::of(self.version, Names::Own)?.opinions(self.version, now)?
            } else {
                scorer::opinions(self.version, now)?.into_iter().map(|it| vec![it]).collect()
            };
            self.scored.extend(now.iter().map(|&text| text.to_owned()).zip(opinions));
            texts = later;
        }
        Ok(())
    }

    /// Writes the opinions of the rows that it can lock, and gives the places of the others.
    fn write(&self, rows: &[Row], outcome: &mut Outcome) -> Result<Vec<Place>> {
        let (table, column) = (&self.rows.table, &self.target.opinion);
        let places = Vec::from_iter(rows.iter().map(|row| row.place));
        if places.is_empty() {
            return Ok(places);
        }
        let lock = format!(
            "SELECT t.ctid::pg_catalog.text FROM {table} AS t WHERE {} FOR NO KEY UPDATE SKIP LOCKED",
            self.at(&places)
        );
        let held =
            HashSet::<Place>::from_iter(spi::execute(&lock, &[], |row| Place::in_column(row, 0))?);
        let (free, missed): (Vec<Place>, Vec<Place>) =
            places.iter().partition(|it| held.contains(it));
        if free.is_empty() {
            return Ok(missed);
        }
        // A look-up by place needs no join, which the planner could make quadratic.
        let entry = |row: &Row| {
            let lines = Vec::from_iter(self.opinions(row)?.iter().map(Opinion::to_string));
            Some((row.place.to_string(), lines.join("\n")))
        };
        let by_place = serde_json::Value::from_iter(rows.iter().filter_map(entry)).to_string();
        let value = self.target.value_of_lines(
            "pg_catalog.jsonb_object_field_text($2::pg_catalog.jsonb, t.ctid::pg_catalog.text)",
        );
        let update = format!(
            "UPDATE {table} AS t SET {column} = {value}
             WHERE {} RETURNING t.ctid::pg_catalog.text, (enn.stamp(t.{column}) {EQUALS} $1) IS TRUE",
            self.at(&free)
        );
        let updated = spi::execute(&update, &[&self.stamp, &by_place], |row| {
            Ok((Place::in_column(row, 0)?, row.get::<bool>(1)?))
        })?;
        outcome.written += updated.iter().filter(|(_, is_current)| *is_current).count();
        outcome.refused.extend(updated.iter().filter(|(_, is_current)| !is_current).map(|it| it.0));
        if updated.len() < free.len() {
            let skipped = format!(
                "SELECT t.ctid::pg_catalog.text FROM {table} AS t WHERE {}",
                self.at(&free)
            );
            outcome.refused.extend(spi::execute(&skipped, &[], |row| Place::in_column(row, 0))?);
        }
        Ok(missed)
    }

    /// Follows each row to the place of its latest committed version.
    fn latest_places(&self, places: &[Place]) -> Result<Vec<Place>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let places = Vec::from_iter(places.iter().map(Place::to_string));
        let sql = "SELECT currtid2($1, place::tid)::text FROM unnest($2) AS place";
        catalog::execute(sql, &[&self.rows.name, &places], |row| Place::in_column(row, 0))
    }
}
