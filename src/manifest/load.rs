//! Reads one file's documents into [`Manifests`].

use std::borrow::Cow;
use std::io::{Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::error::{Fault, InputError, Limit, Problem};
use super::json::{Identity, Sink, Splitter};
use super::window::Window;
use super::yaml::TrailingText;
use super::{Entry, InputFile, KindTable, Manifests, READ_SIZE, Record, template, yaml};
use crate::k8s::{Kind, Location, Scope, Str, group_of};

/// How much of an unfinished YAML document is kept in memory.
const LONG_DOCUMENT_IN_MEMORY: usize = 32 << 20;

/// Adds the objects of one file to the manifests.
struct Loader<'a> {
    manifests: &'a mut Manifests,
    /// The file's position in `Manifests::files`.
    file: u32,
    /// How many documents, not counting empty ones, have been read to their end.
    documents: usize,
    objects: usize,
}

/// The start of a YAML document whose end has not been read yet. A long one waits in a temporary
/// file that has no name, so that input without an end takes little memory on its way to the limit.
struct DocumentStart {
    spool: SpooledTempFile,
    length: usize,
}

impl DocumentStart {
    fn new() -> Self {
        Self { spool: SpooledTempFile::new(LONG_DOCUMENT_IN_MEMORY), length: 0 }
    }

    fn push(&mut self, piece: &[u8]) -> Result<(), Problem> {
        self.length += piece.len();
        if self.length > Limit::YamlDocument.value() {
            return Err(Problem::TooLarge(Limit::YamlDocument));
        }
        self.spool.write_all(piece).map_err(Problem::Spool)
    }

    /// The whole document, of which `rest` is the end.
    fn followed_by(mut self, rest: &[u8]) -> Result<Cow<'_, [u8]>, Problem> {
        if self.length == 0 {
            return Ok(rest.into());
        }
        let mut text = Vec::with_capacity(self.length + rest.len());
        self.spool.rewind().map_err(Problem::Spool)?;
        self.spool.read_to_end(&mut text).map_err(Problem::Spool)?;
        text.extend_from_slice(rest);
        Ok(text.into())
    }
}

impl Manifests {
    /// Reads a file's text, `read_size` bytes at a time, and returns the number of its documents.
    pub(super) fn load(
        &mut self,
        file: InputFile,
        text: impl Read,
        read_size: usize,
    ) -> Result<usize, InputError> {
        let name = file.name.clone();
        let position = self.files.len() as u32;
        self.files.push(file);
        let mut loader = Loader { manifests: self, file: position, documents: 0, objects: 0 };
        match loader.read_documents(&mut Window::new(text, read_size, 1)) {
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

    /// Appends an object to the table at `table_position`, where it replaces any earlier object of
    /// its identity.
    pub(super) fn add_record(&mut self, table_position: usize, record: Record) {
        let table = &mut self.tables[table_position];
        let position = table.records.len() as u32;
        if let Some(earlier) = table.index.insert(record.key(), position) {
            let earlier = &mut table.records[earlier as usize];
            // Two objects of one generateName are both created, but a later file still corrects one.
            earlier.is_replaced = !record.has_generated_name || earlier.file != record.file;
        }
        table.records.push(record);
        self.entries.push(Entry::Object { table: table_position as u32, record: position });
    }
}

/// Whether a line separates documents for kubectl: `---`, with at most a comment after it.
pub(super) fn is_separator(line: &[u8]) -> bool {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line.strip_prefix(b"---").is_some_and(|rest| matches!(rest.trim_ascii(), [] | [b'#', ..]))
}

impl Loader<'_> {
    /// Like kubectl, takes what starts with a brace for JSON, and turns to YAML if one of the
    /// first two documents is not. That covers flow style, and JSON with `---` between documents.
    fn read_documents(&mut self, window: &mut Window<impl Read>) -> Result<(), Fault> {
        while let Some(first_byte) = window.peek()? {
            let may_be_yaml = self.documents < 2;
            if first_byte != b'{' && may_be_yaml {
                break;
            }
            let mut splitter = Splitter::new(window, self);
            if let Err(fault) = splitter.read_document() {
                let is_not_json = matches!(fault.problem, Problem::Json(_));
                if is_not_json && may_be_yaml && splitter.can_rewind() {
                    break;
                }
                return Err(fault);
            }
            self.documents += 1;
            window.mark();
        }
        window.rewind();
        self.read_yaml_documents(window)
    }

    fn read_yaml_documents(&mut self, window: &mut Window<impl Read>) -> Result<(), Fault> {
        for _ in 0..=Limit::Documents.value() {
            let first_line = window.mark();
            let mut start = DocumentStart::new();
            // The length is zero at the end of the input.
            let separator_length = loop {
                let line = window.next_line()?;
                if line.is_empty() || is_separator(line) {
                    break line.len();
                }
                if window.marked().len() >= READ_SIZE {
                    start.push(window.marked()).map_err(|problem| problem.on(first_line))?;
                    window.mark();
                }
            };
            let rest = window.marked();
            let text = start.followed_by(&rest[..rest.len() - separator_length]);
            let text = text.map_err(|problem| problem.on(first_line))?;
            if let Err(fault) = self.add_yaml_document(&text, first_line) {
                let file = &self.manifests.files[self.file as usize].name;
                let text = String::from_utf8_lossy(&text);
                return Err(template::explain(fault, file, &text, first_line));
            }
            if separator_length == 0 {
                return Ok(());
            }
        }
        Err(window.fault(Problem::TooLarge(Limit::Documents)))
    }

    fn add_yaml_document(&mut self, text: &[u8], first_line: usize) -> Result<(), Fault> {
        if text.trim_ascii().is_empty() {
            return Ok(());
        }
        let entries_before = self.manifests.entries.len();
        let yaml = String::from_utf8_lossy(text);
        if let Some(json) = yaml::to_json(&yaml, first_line, TrailingText::Refused)? {
            let read_size = READ_SIZE.min(json.len() + 1);
            let mut window = Window::new(json.as_slice(), read_size, first_line);
            Splitter::new(&mut window, self).read_document()?;
            self.documents += 1;
        }
        let object_count = self.manifests.entries.len() - entries_before;
        let text = self.manifests.yaml_texts.put(text);
        self.manifests.entries.push(Entry::Yaml { text, object_count });
        Ok(())
    }
}

impl Sink for Loader<'_> {
    fn add_object(&mut self, identity: Identity, json: &[u8], line: usize) -> Result<(), Problem> {
        self.objects += 1;
        if self.objects > Limit::Documents.value() {
            return Err(Problem::TooLarge(Limit::Documents));
        }
        let Identity { api_version, kind, names } = identity;
        if api_version.is_empty() {
            return Err(Problem::Missing("apiVersion"));
        }
        let table_position = self.manifests.table_position(group_of(&api_version), &kind);
        let table = &mut self.manifests.tables[table_position];
        let has_generated_name = names.name.is_empty();
        let name = if has_generated_name { names.generate_name } else { names.name };
        check_identity(table, &api_version, &kind, &name)?;

        let has_namespace = !names.namespace.is_empty();
        let namespace = match table.scope {
            Some(Scope::Cluster) => Str::default(),
            _ if has_namespace => names.namespace,
            _ => self.manifests.default_namespace.clone(),
        };
        let record = Record {
            namespace,
            name,
            has_generated_name,
            has_namespace,
            mentions_safeops: memchr::memmem::find(json, b"kubectl-safeops").is_some(),
            is_replaced: false,
            json: table.store.put(json),
            file: self.file,
            document: self.documents as u32 + 1,
            line: line as u32,
        };
        self.manifests.add_record(table_position, record);
        Ok(())
    }

    fn add_list(&mut self, api_version: &str, item_kind: &str) {
        let group = group_of(api_version);
        self.manifests.table_position(group, item_kind);
        let listed_kinds = &mut self.manifests.files[self.file as usize].listed_kinds;
        let kind = (Str::from(group), Str::from(item_kind));
        if listed_kinds.last() != Some(&kind) {
            listed_kinds.push(kind);
        }
    }
}

/// Refuses an object of a built-in kind that no server would take under this name and apiVersion.
fn check_identity(
    table: &KindTable,
    api_version: &Str,
    kind: &str,
    name: &str,
) -> Result<(), Problem> {
    if table.scope.is_some() {
        if name.is_empty() {
            return Err(Problem::Missing("metadata.name"));
        }
        // Between quotes, a template's action is valid YAML.
        if name.contains("{{") && name.contains("}}") {
            return Err(Problem::Template);
        }
        return Ok(());
    }
    // To pass over `v1 Deployment` or `extensions/v1beta1 Deployment` as a kind that no check needs
    // would be a false pass. The group of a real custom resource has a dot.
    if !group_of(api_version).contains('.')
        && let Some(built_in) = Kind::named(kind)
    {
        return Err(Problem::WrongGroup {
            kind: built_in.name.clone(),
            served: built_in.api_version(),
            written: api_version.clone(),
        });
    }
    Ok(())
}
