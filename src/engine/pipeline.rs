//! Keeping a GPU fed: the CPU prepares one chunk while the device works on the one before.

use crate::Result;

/// Takes `items` through `prepare` and then `finish`, in chunks of `size`, and keeps their order.
pub(super) fn in_two_stages<I: Sync, P: Send, T: Send>(
    items: &[I],
    size: usize,
    prepare: impl Fn(&[I]) -> Result<P> + Sync,
    finish: impl Fn(&[I], P) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    let mut chunks = items.chunks(size);
    let prepared = |chunk| Ok((chunk, prepare(chunk)?));
    let mut ready: Option<Result<_>> = chunks.next().map(prepared);
    let mut results = Vec::with_capacity(items.len());
    while let Some((chunk, prepared_chunk)) = ready.transpose()? {
        let finished;
        (finished, ready) = match chunks.next() {
            Some(next) => rayon::join(|| finish(chunk, prepared_chunk), || Some(prepared(next))),
            None => (finish(chunk, prepared_chunk), None),
        };
        results.extend(finished?);
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_next_chunk_is_prepared_while_one_is_being_finished() {
        let (sender, receiver) = mpsc::channel();
        let receiver = Mutex::new(receiver);
        let prepare = |chunk: &[u8]| {
            sender.send(chunk[0]).unwrap();
            Ok(chunk.to_vec())
        };
        // All but the last chunk refuse to end until the next has been prepared.
        let finish = |chunk: &[u8], prepared| {
            let receiver = receiver.lock().unwrap();
            let patience = Duration::from_secs(60);
            while chunk.len() == 2 && receiver.recv_timeout(patience).unwrap() <= chunk[0] {}
            Ok(prepared)
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let results = pool.install(|| in_two_stages(&[1, 2, 3, 4, 5], 2, prepare, finish));
        assert_eq!(results.unwrap(), [1, 2, 3, 4, 5]);
    }
}
