//! Reads one file's documents into [`Manifests`].

use std::borrow::Cow;
use std::io::Read;

use super::error::{Fault, InputError, Limit, Problem};
use super::json::{Head, Progress, Sink, Splitter};
use super::window::Window;
use super::{BlockStore, Entry, Manifests, Record, Slot, template, yaml};
use crate::k8s::{Kind, Location, Scope, Str, group_of};

pub(super) struct Loader<'a> {
    files: &'a mut Manifests,
    file: u32,
    /// How many documents, not counting empty ones, have been read to their end.
    documents: usize,
    objects: usize,
}

/// The start of a long YAML document. It is kept compressed until its end is in sight, so that input
/// without an end takes little memory on its way to the limit.
#[derive(Default)]
struct LongText {
    store: BlockStore,
    pieces: Vec<Slot>,
    length: usize,
}

impl LongText {
    fn push(&mut self, piece: &[u8]) -> Result<(), Problem> {
        self.length += piece.len();
        if self.length > Limit::YamlDocument.value() {
            return Err(Problem::TooLarge(Limit::YamlDocument));
        }
        self.pieces.push(self.store.put(piece));
        Ok(())
    }

    fn followed_by(self, rest: &[u8]) -> Cow<'_, [u8]> {
        if self.pieces.is_empty() {
            return rest.into();
        }
        let mut text = Vec::with_capacity(self.length + rest.len());
        for piece in self.pieces {
            self.store.with(piece, |piece| text.extend_from_slice(piece));
        }
        text.extend_from_slice(rest);
        text.into()
    }
}

impl Manifests {
    /// Returns the number of documents. `step` is how many bytes are read at a time.
    pub(super) fn load(
        &mut self,
        name: Str,
        text: impl Read,
        step: usize,
    ) -> Result<usize, InputError> {
        let mut loader = Loader::new(self, name.clone());
        match loader.stream(&mut Window::new(text, step, 1)) {
            Ok(()) => Ok(loader.documents),
            Err(Fault { problem: Problem::Io(source), .. }) => {
                Err(InputError::Unreadable { file: name, source })
            }
            Err(Fault { line, problem }) => {
                let location = Location { file: name, line };
                Err(InputError::Document { location, document: loader.documents + 1, problem })
            }
        }
    }
}

/// As in kubectl: `---` at the start of a line, with at most a comment after it.
pub(super) fn is_separator(line: &[u8]) -> bool {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line.strip_prefix(b"---").is_some_and(|rest| matches!(rest.trim_ascii(), [] | [b'#', ..]))
}

impl<'a> Loader<'a> {
    fn new(files: &'a mut Manifests, name: Str) -> Self {
        let file = files.file_names.len() as u32;
        files.file_names.push(name);
        Self { files, file, documents: 0, objects: 0 }
    }

    /// Like kubectl, takes what starts with a brace for JSON, and turns to YAML if one of the
    /// first two documents is not. That covers flow style, and JSON with `---` between documents.
    fn stream(&mut self, window: &mut Window<impl Read>) -> Result<(), Fault> {
        while let Some(first) = window.peek()? {
            if first != b'{' && self.documents < 2 {
                break;
            }
            let mut splitter = Splitter::new(window, self);
            let (outcome, progress) = (splitter.document(), splitter.progress);
            match outcome {
                Err(Fault { problem: Problem::Json(_), .. })
                    if progress == Progress::Opening && self.documents < 2 =>
                {
                    break;
                }
                outcome => outcome?,
            }
            self.documents += 1;
            window.mark();
        }
        window.rewind();
        self.yaml_stream(window)
    }

    fn yaml_stream(&mut self, window: &mut Window<impl Read>) -> Result<(), Fault> {
        for _ in 0..=Limit::Documents.value() {
            let first = window.mark();
            let mut head = LongText::default();
            let separator = loop {
                let line = window.next_line()?;
                if line.is_empty() || is_separator(line) {
                    break line.len();
                }
                if window.marked().len() >= super::STEP {
                    head.push(window.marked()).map_err(|problem| problem.on(first))?;
                    window.mark();
                }
            };
            let marked = window.marked();
            let text = head.followed_by(&marked[..marked.len() - separator]);
            self.yaml_document(&text, first).map_err(|fault| {
                let file = &self.files.file_names[self.file as usize];
                template::explain(fault, file, &String::from_utf8_lossy(&text), first)
            })?;
            if separator == 0 {
                return Ok(());
            }
        }
        Err(window.fault(Problem::TooLarge(Limit::Documents)))
    }

    fn yaml_document(&mut self, text: &[u8], line: usize) -> Result<(), Fault> {
        if text.trim_ascii().is_empty() {
            return Ok(());
        }
        let start = self.files.entries.len();
        if let Some(json) =
            yaml::to_json(&String::from_utf8_lossy(text), line, yaml::TrailingText::Refused)?
        {
            let step = super::STEP.min(json.len() + 1);
            Splitter::new(&mut Window::new(json.as_slice(), step, line), self).document()?;
            self.documents += 1;
        }
        let objects = self.files.entries.len() - start;
        let text = self.files.yaml.put(text);
        self.files.entries.push(Entry::Yaml { text, objects });
        Ok(())
    }
}

impl Sink for Loader<'_> {
    fn object(&mut self, head: Head, json: &[u8], line: usize) -> Result<(), Problem> {
        self.objects += 1;
        if self.objects > Limit::Documents.value() {
            return Err(Problem::TooLarge(Limit::Documents));
        }
        let Head { api_version, kind, names } = head;
        if api_version.is_empty() {
            return Err(Problem::Missing("apiVersion"));
        }
        let position = self.files.position(group_of(&api_version), &kind);
        let objects = &mut self.files.objects[position];
        let generated = names.name.is_empty();
        let name = if generated { names.generate_name } else { names.name };
        match objects.scope {
            Some(_) if name.is_empty() => return Err(Problem::Missing("metadata.name")),
            // Within quotes, a template's action is valid YAML.
            Some(_) if name.contains("{{") && name.contains("}}") => return Err(Problem::Template),
            Some(_) => {}
            None => check_group(&api_version, &kind)?,
        }

        let has_namespace = !names.namespace.is_empty();
        let namespace = match objects.scope {
            Some(Scope::Cluster) => Str::default(),
            _ if has_namespace => names.namespace,
            _ => self.files.namespace.clone(),
        };
        let record = objects.records.len() as u32;
        if let Some(earlier) = objects.index.insert((namespace.clone(), name.clone()), record) {
            let earlier = &mut objects.records[earlier as usize];
            // Two objects of one generateName are both created, but a later file still corrects one.
            earlier.replaced = !generated || earlier.file != self.file;
        }
        objects.records.push(Record {
            namespace,
            name,
            has_namespace,
            names_safeops: memchr::memmem::find(json, b"kubectl-safeops").is_some(),
            replaced: false,
            json: objects.store.put(json),
            file: self.file,
            document: self.documents as u32 + 1,
            line: line as u32,
        });
        self.files.entries.push(Entry::Object { kind: position as u32, record });
        Ok(())
    }

    fn listed(&mut self, api_version: &str, kind: &str) {
        self.files.position(group_of(api_version), kind);
    }
}

/// No server takes `v1 Deployment` or `extensions/v1beta1 Deployment`. To pass over it as a kind
/// that no check needs would be a false pass.
fn check_group(api_version: &Str, name: &str) -> Result<(), Problem> {
    let no_custom_group = !group_of(api_version).contains('.');
    match Kind::named(name).filter(|_| no_custom_group) {
        Some(kind) => Err(Problem::WrongGroup {
            kind: kind.name.clone(),
            served: kind.api_version(),
            written: api_version.clone(),
        }),
        None => Ok(()),
    }
}
