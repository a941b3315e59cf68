//! The few things that were used last.

/// The most recently used comes first.
pub struct Recent<K, V, const CAPACITY: usize>(Vec<(K, V)>);

impl<K, V, const CAPACITY: usize> Default for Recent<K, V, CAPACITY> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq, V: Clone, const CAPACITY: usize> Recent<K, V, CAPACITY> {
    pub fn get<Q: ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: PartialEq<Q>,
    {
        let index = self.0.iter().position(|(known, _)| known == key)?;
        self.0[..=index].rotate_right(1);
        Some(self.0[0].1.clone())
    }

    pub fn latest(&self) -> Option<&V> {
        self.0.first().map(|(_, value)| value)
    }

    pub fn put(&mut self, key: K, value: V) {
        self.0.retain(|(known, _)| *known != key);
        self.0.truncate(CAPACITY - 1);
        self.0.insert(0, (key, value));
    }
}
