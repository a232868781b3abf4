//! A list that grows without moving. A `Vec` that doubles would copy a large input's facts again and again, and end
//! with up to twice the room that they need.

const SEGMENT: usize = 8192;

pub(super) struct Segments<T>(Vec<Vec<T>>);

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Segments<T> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * SEGMENT + last.len())
    }

    pub fn get(&self, at: usize) -> Option<&T> {
        self.0.get(at / SEGMENT)?.get(at % SEGMENT)
    }

    pub fn get_mut(&mut self, at: usize) -> Option<&mut T> {
        self.0.get_mut(at / SEGMENT)?.get_mut(at % SEGMENT)
    }

    pub fn push(&mut self, item: T) {
        match self.0.last_mut() {
            Some(last) if last.len() < SEGMENT => last.push(item),
            Some(_) => self.0.push_mut(Vec::with_capacity(SEGMENT)).push(item),
            None => self.0.push(vec![item]),
        }
    }

    pub fn into_vec(self) -> Vec<T> {
        let mut all = Vec::with_capacity(self.len());
        self.0.into_iter().for_each(|segment| all.extend(segment));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_hold_across_segments() {
        let (mut list, len) = (Segments::default(), 2 * SEGMENT + 1);
        for at in 0..len {
            assert_eq!((list.len(), list.get(at)), (at, None));
            list.push(at);
            assert_eq!(list.get_mut(at).copied(), Some(at));
        }
        assert_eq!(list.into_vec(), Vec::from_iter(0..len));
    }
}
