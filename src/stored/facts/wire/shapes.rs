//! Declares a wire type together with its conversions, from one list of fields or variants.
//!
//! The conversions destructure, so a field or variant that is added to a fact does not compile until it is listed.
//! Listing it also makes it a [kind](crate::stored::facts::kinds) that older files are known to lack.

/// A struct. A field that has its default value is not written, and one that is absent has it.
macro_rules! record {
    ($name:ident = $fact:ident $(:: $path:ident)* { $($field:ident: $wire:ty),+ $(,)? }) => {
        #[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub(crate) struct $name {
            $(#[serde(skip_serializing_if = "super::is_default")] $field: $wire),+
        }

        impl super::Wire<$fact $(:: $path)*> for $name {
            fn store(fact: &$fact $(:: $path)*) -> Self {
                let $fact $(:: $path)* { $($field),+ } = fact;
                Self { $($field: super::Wire::store($field)),+ }
            }

            fn load(self, loader: &mut super::Loader<'_>) -> super::Loaded<$fact $(:: $path)*> {
                Ok($fact $(:: $path)* { $($field: super::Wire::load(self.$field, loader)?),+ })
            }
        }

        impl super::Shape for $name {
            fn kinds(kinds: &mut super::Kinds) {
                $(
                    kinds.insert(concat!(stringify!($name), ".", stringify!($field)).into());
                    <$wire as super::Shape>::kinds(kinds);
                )+
            }
        }
    };
}
pub(super) use record;

/// An enum, whose variants are written `Unit`, `Single(name: Type)` or `Fields { name: Type }`.
macro_rules! choice {
    ($name:ident = $fact:ty {
        $($variant:ident $(($inner:ident: $inner_wire:ty))? $({ $($field:ident: $wire:ty),+ $(,)? })?),+ $(,)?
    }) => {
        #[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub(crate) enum $name {
            #[default]
            #[serde(skip)]
            Absent,
            $($variant $(($inner_wire))? $({
                $(#[serde(default, skip_serializing_if = "super::is_default")] $field: $wire),+
            })?),+
        }

        impl super::Wire<$fact> for $name {
            fn store(fact: &$fact) -> Self {
                type Source = $fact;
                match fact {
                    $(Source::$variant $(($inner))? $({ $($field),+ })? => Self::$variant
                        $((super::Wire::store($inner)))? $({ $($field: super::Wire::store($field)),+ })?),+
                }
            }

            #[allow(unused_variables, reason = "an enum of units has no text")]
            fn load(self, loader: &mut super::Loader<'_>) -> super::Loaded<$fact> {
                type Source = $fact;
                Ok(match self {
                    Self::Absent => return Err(concat!("it lacks its ", stringify!($name)).into()),
                    $(Self::$variant $(($inner))? $({ $($field),+ })? => Source::$variant
                        $((super::Wire::load($inner, loader)?))? $({ $($field: super::Wire::load($field, loader)?),+ })?),+
                })
            }
        }

        impl super::Shape for $name {
            fn kinds(kinds: &mut super::Kinds) {
                $(
                    let variant = concat!(stringify!($name), ".", stringify!($variant));
                    kinds.insert(variant.into());
                    $(<$inner_wire as super::Shape>::kinds(kinds);)?
                    $($(
                        kinds.insert(format!("{variant}.{}", stringify!($field)));
                        <$wire as super::Shape>::kinds(kinds);
                    )+)?
                )+
            }
        }
    };
}
pub(super) use choice;
