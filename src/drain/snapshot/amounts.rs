//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::k8s::{Quantity, Str};

/// Quantities by resource name, sorted. A resource that is not named is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<Str, Quantity>")]
pub struct Amounts(Vec<(Str, Quantity)>);

impl Amounts {
    pub fn iter(&self) -> impl Iterator<Item = (&Str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn get(&self, name: &str) -> Quantity {
        self.stated(name).unwrap_or(Quantity::ZERO)
    }

    /// The amount of a resource that is named. Admission tells a resource that is not named from
    /// one that is set to zero.
    pub fn stated(&self, name: &str) -> Option<Quantity> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, amount)| *amount)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.merge(other, |own, other| own + other);
    }

    /// Keeps the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        self.merge(other, Quantity::max);
    }

    /// Keeps the smaller amount of each resource that both name.
    pub fn lower_to(&mut self, other: &Self) {
        self.merge(other, Quantity::min);
    }

    /// Takes from `other` only the resources that are not named here.
    pub fn default_to(&mut self, other: &Self) {
        self.merge(other, |own, _| own);
    }

    /// Takes every resource that `other` names, and keeps the rest.
    pub fn replace_with(&mut self, other: &Self) {
        self.merge(other, |_, other| other);
    }

    /// Adds the resources of `other`. `combine` decides the amount of one that both name.
    fn merge(&mut self, other: &Self, combine: fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in other.iter() {
            match self.0.binary_search_by(|(own, _)| own.cmp(name)) {
                Ok(index) => self.0[index].1 = combine(self.0[index].1, amount),
                Err(index) => self.0.insert(index, (name.clone(), amount)),
            }
        }
    }
}

impl From<BTreeMap<Str, Quantity>> for Amounts {
    fn from(amounts: BTreeMap<Str, Quantity>) -> Self {
        let mut amounts: Vec<_> = amounts.into_iter().collect();
        amounts.shrink_to_fit();
        Self(amounts)
    }
}

impl FromIterator<(Str, Quantity)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Str, Quantity)>>(amounts: I) -> Self {
        let mut by_name = BTreeMap::new();
        by_name.extend(amounts);
        by_name.into()
    }
}
