//! A list that grows without moving. A `Vec` that doubles would copy a large input's facts again and again, and end
//! with up to twice the room that they need.

use std::iter::Flatten;
use std::ops::{Index, Range};
use std::slice;

/// Small, since an allocator rounds large blocks up by more.
const SEGMENT: usize = 256;

/// Each segment but the last is full, and none is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Segments<T>(Vec<Vec<T>>);

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Segments<T> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * SEGMENT + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, at: usize) -> Option<&T> {
        self.0.get(at / SEGMENT)?.get(at % SEGMENT)
    }

    pub fn get_mut(&mut self, at: usize) -> Option<&mut T> {
        self.0.get_mut(at / SEGMENT)?.get_mut(at % SEGMENT)
    }

    pub fn iter(&self) -> Flatten<slice::Iter<'_, Vec<T>>> {
        self.0.iter().flatten()
    }

    /// Those that exist of a range.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = &T> + Clone {
        range.map_while(|at| self.get(at))
    }

    /// To share out among threads.
    pub fn parts(&self) -> Vec<&[T]> {
        self.0.iter().map(Vec::as_slice).collect()
    }

    pub fn parts_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.0.iter_mut().map(Vec::as_mut_slice)
    }

    /// The last part, if it has no room for more.
    pub fn just_filled(&mut self) -> Option<&mut [T]> {
        self.0.last_mut().filter(|last| last.len() == SEGMENT).map(Vec::as_mut_slice)
    }

    pub fn push(&mut self, item: T) {
        match self.0.last_mut() {
            Some(last) if last.len() < SEGMENT => last.push(item),
            Some(_) => self.0.push_mut(Vec::with_capacity(SEGMENT)).push(item),
            None => self.0 = vec![vec![item]],
        }
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        for at in 0..self.len() {
            if keeps(&self[at]) {
                self.swap(kept, at);
                kept += 1;
            }
        }
        self.0.truncate(kept.div_ceil(SEGMENT));
        self.0.iter_mut().skip(kept / SEGMENT).for_each(|last| last.truncate(kept % SEGMENT));
    }

    pub fn reverse(&mut self, range: Range<usize>) {
        let pairs = range.clone().zip(range.rev());
        pairs.take_while(|(low, high)| low < high).for_each(|(low, high)| self.swap(low, high));
    }

    fn swap(&mut self, one: usize, other: usize) {
        match self.0.get_disjoint_mut([one / SEGMENT, other / SEGMENT]) {
            Ok([ones, others]) => std::mem::swap(&mut ones[one % SEGMENT], &mut others[other % SEGMENT]),
            Err(_) if one == other => {}
            Err(_) => self.0[one / SEGMENT].swap(one % SEGMENT, other % SEGMENT),
        }
    }

    /// By a copy, since an allocator may keep the spare room of a list that is shrunk.
    pub fn shrink_to_fit(&mut self) {
        if let Some(last) = self.0.last_mut() {
            let mut exact = Vec::with_capacity(last.len());
            exact.append(last);
            *last = exact;
        }
    }
}

impl<T> Index<usize> for Segments<T> {
    type Output = T;

    fn index(&self, at: usize) -> &T {
        &self.0[at / SEGMENT][at % SEGMENT]
    }
}

impl<'a, T> IntoIterator for &'a Segments<T> {
    type Item = &'a T;
    type IntoIter = Flatten<slice::Iter<'a, Vec<T>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_acts_like_a_vec_across_segments() {
        let (mut list, mut plain) = (Segments::default(), Vec::from_iter(0..2 * SEGMENT + 1));
        for at in 0..plain.len() {
            assert_eq!((list.len(), list.get(at)), (at, None));
            list.push(at);
            assert_eq!((list.get_mut(at).copied(), list[at]), (Some(at), at));
        }
        for range in [0..0, 3..8, SEGMENT - 2..SEGMENT + 5, 1..plain.len()] {
            list.reverse(range.clone());
            plain[range.clone()].reverse();
            assert!(list.iter().eq(&plain) && list.within(range.clone()).eq(&plain[range]));
        }
        list.retain(|item| item % 3 > 0);
        plain.retain(|item| item % 3 > 0);
        assert_eq!((list.len(), list[SEGMENT], list.parts().concat()), (plain.len(), plain[SEGMENT], plain));
        list.retain(|_| false);
        assert!(list.is_empty());
    }
}
