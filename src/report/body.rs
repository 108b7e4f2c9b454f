//! What a report shows besides its findings, as data that `ui` lays out.

/// One part of what a report shows between its verdict and its findings.
#[derive(Clone, Debug)]
pub enum Block {
    Paragraph(String),
    Table(Table),
    Tree(Tree),
}

/// Rows of cells under a header.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

/// A line, and the lines that are indented below it.
#[derive(Clone, Debug)]
pub struct Tree {
    /// The parts of one line, joined by spaces.
    pub label: Vec<Cell>,
    pub children: Vec<Tree>,
}

/// A piece of text in one colour.
#[derive(Clone, Debug)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
}

/// The colour of text on a terminal. The words must say the same where there is no colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Caution,
    Bad,
    Dim,
}

impl Table {
    pub fn new<S: Into<String>>(header: impl IntoIterator<Item = S>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }
}

impl Tone {
    pub fn cell(self, text: impl Into<String>) -> Cell {
        Cell { text: text.into(), tone: self }
    }
}
