//! Where a tensor's elements lie: on the heap, or in a file or an array that another owns.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;
use bytes::Bytes;

#[derive(Clone)]
pub(crate) enum Store<T> {
    Owned(Vec<T>),
    /// Aligned for `T`, and a whole number of them. It is copied at the first write.
    Shared(Bytes),
}

impl<T: Pod> Store<T> {
    /// Unless the bytes are not aligned.
    pub(crate) fn shared(bytes: Bytes) -> Option<Self> {
        bytemuck::try_cast_slice::<u8, T>(&bytes).is_ok().then_some(Self::Shared(bytes))
    }

    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        match self {
            Self::Owned(words) => Self::Owned(words[range].to_vec()),
            Self::Shared(bytes) => {
                Self::Shared(bytes.slice(range.start * size_of::<T>()..range.end * size_of::<T>()))
            }
        }
    }
}

impl<T: Pod> Deref for Store<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Owned(words) => words,
            Self::Shared(bytes) => bytemuck::cast_slice(bytes),
        }
    }
}

impl<T: Pod> DerefMut for Store<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        if let Self::Shared(_) = self {
            *self = Self::Owned(self.to_vec());
        }
        let Self::Owned(words) = self else { unreachable!("it has just been copied") };
        words
    }
}

impl<T> From<Vec<T>> for Store<T> {
    fn from(words: Vec<T>) -> Self {
        Self::Owned(words)
    }
}

impl<T> FromIterator<T> for Store<T> {
    fn from_iter<I: IntoIterator<Item = T>>(words: I) -> Self {
        Self::Owned(words.into_iter().collect())
    }
}

impl<T: Pod + PartialEq> PartialEq for Store<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Pod + Eq> Eq for Store<T> {}

impl<T: Pod + fmt::Debug> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
