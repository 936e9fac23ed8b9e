//! Remembers what texts compiled to, since the same policies and glob lists come again and again.

use std::collections::BTreeMap;

const BYTES_MAX: usize = 1 << 20;
/// Even a short text compiles to something large.
const ITEM_BYTES_MIN: usize = 1 << 10;

/// It forgets everything when it is full, but always has the last answer.
pub struct Memo<K, V> {
    answers: BTreeMap<K, V>,
    bytes: usize,
}

impl<K: Ord, V: Clone> Memo<K, V> {
    pub const fn new() -> Self {
        Self { answers: BTreeMap::new(), bytes: 0 }
    }

    /// The answer of `compile` for a key with `bytes` of text.
    pub fn get(&mut self, key: K, bytes: usize, compile: impl FnOnce(&K) -> V) -> V {
        if let Some(answer) = self.answers.get(&key) {
            return answer.clone();
        }
        if self.bytes >= BYTES_MAX {
            *self = Self::new();
        }
        let answer = compile(&key);
        self.bytes += bytes.max(ITEM_BYTES_MIN);
        self.answers.insert(key, answer.clone());
        answer
    }
}
