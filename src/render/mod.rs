//! A report as text, one module a format.

mod escape;
mod groups;
pub(crate) mod html;
pub(crate) mod json;
pub(crate) mod junit;
pub(crate) mod markdown;
mod page;
mod paragraph;
pub(crate) mod patch;
mod prose;
pub(crate) mod sarif;
pub(crate) mod text;
pub(crate) mod yaml;

pub(crate) use escape::escape_controls;
pub(crate) use page::Page;
