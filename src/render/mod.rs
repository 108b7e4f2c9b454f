//! A report as text, one module a format.

mod escape;
mod groups;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
mod page;
mod paragraph;
pub mod patch;
mod prose;
pub mod sarif;
pub mod text;
pub mod yaml;

pub use escape::escape_controls;
pub use page::Page;
