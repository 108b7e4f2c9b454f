//! Finds the denials in any text, in one pass and bounded memory.
//!
//! Each of the API server's forms has a phrase that starts with `c`. The scan stops at every `c`,
//! tests for those phrases through whatever may split them, and cleans and parses only the text
//! around a hit. The rarer forms of other programs are found by a phrase that is in one piece.

mod admission;
mod audit;
mod audited_requests;
mod clean;
mod client_go;
mod cursor;
mod delegated;
mod denial;
mod escalation;
mod gke;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::FxHashMap;

pub(crate) use admission::Admission;
pub(crate) use audited_requests::AuditLogError;
pub use audited_requests::AuditedRequests;
use clean::spells;
pub(crate) use client_go::next_requests;
use cursor::Cursor;
pub use denial::Denial;
use denial::Parsed;
pub(crate) use denial::{ClientLoop, DenialContext, LoggedNamespace};
use window::{MARGIN, Window};

/// How much raw text is cleaned on each side of a hit. The next size is tried when the parser
/// comes within [`MARGIN`] of an edge.
const REACHES: [usize; 5] = [176, 512, 2048, 16 << 10, FARTHEST];
const FARTHEST: usize = 256 << 10;
/// A denial's client is looked for this often, as doing so each time would slow a log of repeats.
const MOST_CLIENT_SEARCHES: usize = 100;
const CHUNK: usize = 4 << 20;

/// Past this many denials, new ones lose their object's name, so that a log which names a million
/// pods still fits in memory.
pub(crate) const MOST_NAMED: usize = 5000;

/// The denials and other refusals that were found in some logs.
#[derive(Debug, Default)]
pub struct Log {
    /// Each denial once, in order of first appearance.
    pub denials: Vec<(Denial, DenialContext)>,
    /// The groups that audit events and escalation errors give for a user.
    pub groups: BTreeMap<String, BTreeSet<String>>,
    /// How often each kind of refusal that is not RBAC's appears.
    pub admission: BTreeMap<Admission, usize>,
    /// How many denials break off before their scope.
    pub cut_off: usize,
    /// Whether [`MOST_NAMED`] was passed.
    pub names_dropped: bool,
    /// How often `update` on an owner's finalizers was refused. The message does not name the
    /// owner.
    pub owner_finalizers: usize,
    index: FxHashMap<Denial, Sightings>,
}

/// Where a denial is in [`Log::denials`], and how often it was seen.
#[derive(Debug)]
struct Sightings {
    position: usize,
    count: usize,
}

impl Log {
    /// The users that the denials name.
    pub fn users(&self) -> BTreeSet<&str> {
        self.denials
            .iter()
            .map(|(denial, _)| denial.user.as_str())
            .filter(|user| !user.is_empty())
            .collect()
    }

    /// Adds what `input` holds.
    pub fn read(&mut self, mut input: &mut dyn Read) -> io::Result<()> {
        let mut raw = Vec::with_capacity(CHUNK + 2 * FARTHEST);
        let mut window = Window::default();
        let mut scanned = 0;
        loop {
            let ended = (&mut input).take(CHUNK as u64).read_to_end(&mut raw)? < CHUNK;
            if scanned == 0 && is_compressed(&raw) {
                return Err(io::Error::other(
                    "it is compressed; unpack it into a pipe and pass --from-log -",
                ));
            }
            let until = if ended { raw.len() } else { raw.len() - FARTHEST };
            self.scan(&raw, scanned..until, &mut window);
            if ended {
                return Ok(());
            }
            raw.drain(..until - FARTHEST);
            scanned = FARTHEST;
        }
    }

    /// Takes the messages whose phrase starts in `range`.
    fn scan(&mut self, raw: &[u8], range: Range<usize>, window: &mut Window) {
        let mut last_event = 0;
        for at in memchr::memchr_iter(b'c', &raw[range.clone()]).map(|offset| range.start + offset)
        {
            // The phrases go on with `a`, `u` or `i`, or with something that splits them.
            if raw
                .get(at + 1)
                .is_some_and(|next| next.is_ascii_alphanumeric() && !b"aui".contains(next))
            {
                continue;
            }
            if let Some(end) = spells(raw, at, b"cannot") {
                self.scan_denial(raw, at..end, window);
            } else if let Some(end) = spells(raw, at, b"currently held:") {
                self.add_escalation(window.around(raw, at..end, &REACHES[1..], escalation::parse));
            } else if let Some(end) = spells(raw, at, b"cision\":\"forbid\"") {
                // An event starts after the one before it, which keeps a run of stray hits linear.
                let hit = at - last_event..end - last_event;
                self.add_event(window.around(&raw[last_event..], hit, &REACHES[2..], audit::parse));
                last_event = end;
            }
        }
        self.scan_delegated(raw, range.clone(), window);
        admission::count(raw, range, &mut self.admission);
    }

    /// Takes the message around the "cannot" at `hit`.
    fn scan_denial(&mut self, raw: &[u8], hit: Range<usize>, window: &mut Window) {
        match window.around(raw, hit.clone(), &REACHES[..4], denial::parse) {
            Parsed::Whole(denial, mut context) => {
                let times_seen = || self.index.get(&denial).map_or(0, |sightings| sightings.count);
                if client_go::may_have_client(&denial.permission)
                    && times_seen() < MOST_CLIENT_SEARCHES
                {
                    context.client = window.around(raw, hit, &REACHES[1..2], |before, _| {
                        client_go::client(before, &denial.permission)
                    });
                }
                self.add(denial, context);
            }
            Parsed::CutOff => self.cut_off += 1,
            Parsed::Other => {
                if let Some(end) = spells(raw, hit.end, b"set blockOwnerDeletion if")
                    && window.around(raw, hit.start..end, &REACHES[1..2], is_bare_finalizers)
                {
                    self.owner_finalizers += 1;
                }
            }
        }
    }

    /// Takes the refusals that programs other than the API server's authorizer have worded.
    fn scan_delegated(&mut self, raw: &[u8], range: Range<usize>, window: &mut Window) {
        static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
            let phrases = delegated::FORMS.map(|(phrase, _)| regex::escape(phrase));
            Regex::new(&phrases.join("|")).expect("a valid pattern")
        });
        for found in PHRASE.find_iter(&raw[range.start..raw.len().min(range.end + MARGIN)]) {
            let hit = range.start + found.start()..range.start + found.end();
            let form =
                delegated::FORMS.iter().find(|(phrase, _)| phrase.as_bytes() == found.as_bytes());
            if range.contains(&hit.start)
                && let Some((_, parse)) = form
            {
                for (denial, context) in window.around(raw, hit, &REACHES[1..3], *parse) {
                    self.add(denial, context);
                }
            }
        }
    }

    fn add_escalation(&mut self, escalation: Option<escalation::Escalation>) {
        let Some(escalation) = escalation else { return };
        self.cut_off += usize::from(escalation.rules.is_empty());
        let namespace =
            if escalation.namespaced { LoggedNamespace::Unnamed } else { LoggedNamespace::Stated };
        for permission in escalation.rules.iter().flat_map(|rule| rule.permissions()) {
            let context = DenialContext { namespace, ..DenialContext::default() };
            self.add(Denial { user: escalation.user.clone(), permission }, context);
        }
        self.groups.insert(escalation.user, escalation.groups.into_iter().collect());
    }

    fn add_event(&mut self, event: Option<audit::Event>) {
        let Some(event) = event else { return };
        if let Some(permission) = event.permission {
            self.add(Denial { user: event.user.clone(), permission }, DenialContext::default());
        }
        self.groups.insert(event.user, event.groups.into_iter().collect());
    }

    /// Records a denial, or merges its context into that of an earlier one like it.
    fn add(&mut self, mut denial: Denial, context: DenialContext) {
        if self.denials.len() >= MOST_NAMED
            && denial.permission.name().is_some()
            && !self.index.contains_key(&denial)
        {
            denial.permission = denial.permission.with_name(None);
            self.names_dropped = true;
        }
        let Some(sightings) = self.index.get_mut(&denial) else {
            self.index.insert(denial.clone(), Sightings { position: self.denials.len(), count: 1 });
            self.denials.push((denial, context));
            return;
        };
        sightings.count += 1;
        let known = &mut self.denials[sightings.position].1;
        known.warden |= context.warden;
        known.namespace = known.namespace.min(context.namespace);
        if context.client != ClientLoop::Unknown {
            known.client = context.client;
        }
        if !context.missing_roles.is_empty() {
            known.missing_roles = context.missing_roles;
        }
    }
}

/// Whether the text starts as a gzip, zstd or zip file does, once the decoder has replaced the
/// bytes that are not UTF-8.
fn is_compressed(text: &[u8]) -> bool {
    let signatures = ["\x1f\u{fffd}", "(\u{fffd}/\u{fffd}", "PK\x03\x04"];
    signatures.iter().any(|signature| text.starts_with(signature.as_bytes()))
}

/// Whether this is a refusal of blockOwnerDeletion after which no `User … cannot` names the owner.
fn is_bare_finalizers(_: &mut Cursor<'_>, after: &mut Cursor<'_>) -> bool {
    after.until_phrase("set finalizers on").is_some() && !after.eat(": User")
}
