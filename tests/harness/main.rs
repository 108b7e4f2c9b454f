//! The lab itself: the other tests prove nothing unless it does what it says.

mod cluster;
mod faults;
mod lifetime;
