use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use pg_enn::Result;
use pg_enn::engine::{Cache, Precision, Scorer};
use pg_enn::model::{Checkpoint, FileRef, ModelFile, Store};
use pg_enn::opinion::Opinion;
use pg_enn::support::watch::{Unwatched, Watch};
use serde_json::json;

use crate::support::{Recorder, assert_refused, origin, runtime, tiny_model};

static MODEL: LazyLock<Checkpoint> = LazyLock::new(|| tiny_model(json!({"epochs": 1})));

/// Counts how often the weights are read.
#[derive(Default)]
struct Counting(AtomicUsize);

impl Store for Counting {
    fn read(&self, part: ModelFile, file: &FileRef) -> Result<Vec<u8>> {
        self.0.fetch_add((part == ModelFile::Backbone).into(), Ordering::Relaxed);
        MODEL.read(part, file)
    }
}

fn open(store: &dyn Store, folder: &Path, watch: &dyn Watch) -> Result<(Scorer, Vec<Opinion>)> {
    let (cache, runtime) = (Cache::new(folder.to_owned()), runtime(1, Precision::Int8));
    let scorer =
        Scorer::open(MODEL.manifest.clone(), origin(&MODEL), store, Some(&cache), &runtime, watch)?;
    let opinions = scorer.opinions(&["very good"], &runtime, watch)?;
    Ok((scorer, opinions))
}

#[test]
fn twenty_at_once_build_it_once() {
    let (folder, store) = (tempfile::tempdir().unwrap(), Counting::default());
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| assert!(open(&store, folder.path(), &Unwatched).unwrap().0.is_intact()));
        }
    });
    assert_eq!(store.0.into_inner(), 1);

    let cache = Cache::new(folder.path().to_owned());
    assert_eq!(cache.fingerprints(), [MODEL.manifest.reader()]);
    cache.remove(MODEL.manifest.reader());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_damaged_file_is_noticed_and_built_again() {
    let (folder, store) = (tempfile::tempdir().unwrap(), Counting::default());
    let damages: [fn(&mut Vec<u8>); 4] = [
        |file| file.clear(),
        |file| file.truncate(999),
        |file| file[999] ^= 1,
        |file| file[7] ^= 1,
    ];
    for (done, damage) in damages.into_iter().enumerate() {
        let (scorer, before) = open(&store, folder.path(), &Unwatched).unwrap();
        let path = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        let mut content = fs::read(&path).unwrap();
        damage(&mut content);
        fs::remove_file(&path).and_then(|()| fs::write(&path, content)).unwrap();
        assert!(!scorer.is_intact());
        assert_eq!(open(&store, folder.path(), &Unwatched).unwrap().1, before);
        assert_eq!(store.0.load(Ordering::Relaxed), done + 2);
    }
}

#[test]
fn without_a_writable_folder_scoring_goes_on_and_says_so() {
    let (file, watch) = (tempfile::NamedTempFile::new().unwrap(), Recorder::default());
    assert_eq!(open(&*MODEL, &file.path().join("cache"), &watch).unwrap().1.len(), 1);
    assert!(watch.notices.borrow().contains("keeps its own copy"));
}

#[test]
fn weights_that_do_not_match_their_hash_are_refused() {
    let mut changed = Checkpoint { manifest: MODEL.manifest.clone(), files: MODEL.files.clone() };
    changed.files.get_mut(&ModelFile::Trained).unwrap()[999] ^= 1;
    let folder = tempfile::tempdir().unwrap();
    assert_refused(open(&changed, folder.path(), &Unwatched), "trained.safetensors: its SHA-256");
}
