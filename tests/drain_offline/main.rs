//! The drain's verdict on small dumps. Each file in `data` is one situation, with a model-labelled
//! verdict, and the tests also judge variants of it.

mod allowances;
mod creation;
mod noise;
mod operators;
mod preemption;
mod quorums;
mod scheduler;
mod servers;
mod support;
mod traffic;
mod waits;
mod webhooks;
mod work;
