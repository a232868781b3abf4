//! The types in which a facts file holds its facts. They are its own, so that the facts can change and old files still
//! open. Names are part of the format: add to them, and never rename one.
//!
//! To store a new field or variant, add it to its list in `facts.rs` or `jobs.rs`, with a type from `values.rs`.

mod facts;
mod flat;
mod input;
mod jobs;
mod loader;
mod shapes;
mod values;

pub(super) use facts::Observation;
pub(super) use input::Input;
pub(super) use loader::Loader;

use super::kinds::Kinds;

/// The error says what is wrong with the record.
pub(super) type Loaded<T> = Result<T, String>;

/// The stored form of a `T`.
pub(super) trait Wire<T> {
    /// Leaves out any secret.
    fn store(fact: &T) -> Self;
    /// Refuses values that no reader gives, since later stages count on that.
    fn load(self, loader: &mut Loader<'_>) -> Loaded<T>;
}

pub(super) trait Shape {
    /// Adds the name of every field and variant within this type.
    fn kinds(_: &mut Kinds) {}
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<T, W: Wire<T>> Wire<Option<T>> for Option<W> {
    fn store(fact: &Option<T>) -> Self {
        fact.as_ref().map(W::store)
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<Option<T>> {
        self.map(|wire| wire.load(loader)).transpose()
    }
}

impl<T, W: Wire<T>> Wire<Vec<T>> for Vec<W> {
    fn store(fact: &Vec<T>) -> Self {
        fact.iter().map(W::store).collect()
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<Vec<T>> {
        let mut facts = Vec::with_capacity(self.len());
        for wire in self {
            facts.push(wire.load(loader)?);
        }
        Ok(facts)
    }
}

impl<T, W: Wire<T>> Wire<Box<T>> for Box<W> {
    fn store(fact: &Box<T>) -> Self {
        W::store(fact).into()
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<Box<T>> {
        (*self).load(loader).map(Box::new)
    }
}

impl<T, U, A: Wire<T>, B: Wire<U>> Wire<(T, U)> for (A, B) {
    fn store((first, second): &(T, U)) -> Self {
        (A::store(first), B::store(second))
    }

    fn load(self, loader: &mut Loader<'_>) -> Loaded<(T, U)> {
        Ok((self.0.load(loader)?, self.1.load(loader)?))
    }
}

macro_rules! shaped_as_content {
    ($($holder:ident),+) => {$(
        impl<W: Shape> Shape for $holder<W> {
            fn kinds(kinds: &mut Kinds) {
                W::kinds(kinds);
            }
        }
    )+};
}
shaped_as_content!(Option, Vec, Box);

impl<A: Shape, B: Shape> Shape for (A, B) {
    fn kinds(kinds: &mut Kinds) {
        A::kinds(kinds);
        B::kinds(kinds);
    }
}
