//! The input as the documents that it was written in.

use serde_json::Value;

use super::load::is_separator;
use super::{Entry, Manifests};

/// A document as it was written. Each item of a JSON list counts as one.
#[derive(Clone, Debug)]
pub struct Document {
    /// The text, without the `---` line before it.
    pub text: String,
    pub format: Format,
    /// Several for a list, and none for a document of comments. No namespace is filled in.
    pub objects: Vec<Value>,
}

/// The language that a document is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
}

impl Manifests {
    /// Every document in the order of the input, even one whose object a later one replaces.
    pub fn documents(&self) -> Vec<Document> {
        let mut documents: Vec<Document> = Vec::new();
        for entry in &self.entries {
            let document = match *entry {
                Entry::Object { table, record } => {
                    let table = &self.tables[table as usize];
                    let text = table.store.with(table.records[record as usize].json, to_string);
                    let objects = serde_json::from_str(&text).into_iter().collect();
                    Document { text, format: Format::Json, objects }
                }
                Entry::Yaml { text, object_count } => {
                    // The document's objects were just added as JSON documents, which it replaces.
                    let as_json = documents.drain(documents.len() - object_count..);
                    let objects = as_json.flat_map(|document| document.objects).collect();
                    let text = self.yaml_texts.with(text, to_string);
                    Document { text, format: Format::Yaml, objects }
                }
            };
            documents.push(document);
        }
        documents
    }
}

/// The texts between the `---` lines of a YAML stream, even the empty ones.
pub fn split_documents(stream: &str) -> Vec<&str> {
    let mut documents = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for line in stream.split_inclusive('\n') {
        if is_separator(line.as_bytes()) {
            documents.push(&stream[start..end]);
            start = end + line.len();
        }
        end += line.len();
    }
    documents.push(&stream[start..]);
    documents
}

fn to_string(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}
