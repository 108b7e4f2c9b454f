//! One object's fix, as a request that changes nothing else and yields to a concurrent edit.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Error;
use super::managed_fields::{self, FIELD_MANAGER};
use crate::cluster::{ApiError, Client, Request};
use crate::fix::correct::{Original, ReadFrom, as_written};
use crate::fix::{Action, ObjectFix, diff};
use crate::k8s::{Kind, Meta, ObjectRef, Segment, drop_nulls, group_of};
use crate::report::{Change, Edit, Sequence};

/// How often a patch is sent again because only the object's status had moved.
const MOST_CONFLICTS: usize = 5;

/// The patch or the creation of one object.
pub(super) struct Write {
    pub target: ObjectRef,
    pub kind: Kind,
    pub sequence: Sequence,
    /// What `-o yaml` prints for it.
    pub printed: Value,
    /// What the server holds, unless the object is new.
    live: Option<Value>,
    /// The object as it is to be, without what the server sets.
    wanted: Value,
    /// What a later `kubectl apply` compares with.
    last_applied: Value,
}

fn without_nulls(mut value: Value) -> Value {
    drop_nulls(&mut value);
    value
}

/// The object on the server. It is `None` also if the caller may not get it; the write then tells
/// whether it exists.
async fn fetch(server: &Client, path: &str) -> Result<Option<Value>, ApiError> {
    match server.read_as(&Request::get(path)).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Write {
    /// Works out the write from the fix and the server's object. `None` if there is nothing to write.
    pub(super) async fn plan(
        server: &Client,
        object_fix: &ObjectFix,
    ) -> Result<Option<Self>, Error> {
        let Some(printed) = object_fix.object() else { return Ok(None) };
        let target = object_fix.target.clone();
        let kind = match &object_fix.action {
            Action::Change { change, .. } => Some(&change.kind),
            _ => {
                Kind::built_in(group_of(printed["apiVersion"].as_str().unwrap_or("")), &target.kind)
            }
        };
        let kind = kind.cloned().ok_or_else(|| Error::UnknownKind(target.clone()))?;
        let whole = without_nulls(printed.clone());
        let mut write = Self {
            target,
            kind,
            sequence: object_fix.sequence(),
            printed: printed.clone(),
            live: None,
            wanted: whole.clone(),
            last_applied: whole,
        };
        write.live = match &object_fix.action {
            Action::Change { original, .. } if original.read_from == ReadFrom::Server => {
                Some(original.object().clone())
            }
            _ => fetch(server, &write.path()).await?,
        };
        let Some(live) = write.live.clone() else { return Ok(Some(write)) };

        write.wanted = as_written(live.clone());
        if let Action::Change { change, original, .. } = &object_fix.action {
            write.check_is_as_judged(change, original, &live)?;
            crate::report::edit(&mut write.wanted, &change.edits);
            let live = Original::new(live.clone(), ReadFrom::Server);
            write.last_applied = without_nulls(live.corrected(&change.kind, &change.edits));
        } else {
            json_patch::merge(&mut write.wanted, printed);
        }
        drop_nulls(&mut write.wanted);
        if write.wanted == without_nulls(as_written(live)) {
            return Ok(None);
        }
        Ok(Some(write))
    }

    /// Fails if the server's object is not the one that the change was worked out for.
    fn check_is_as_judged(
        &self,
        change: &Change,
        original: &Original,
        live: &Value,
    ) -> Result<(), Error> {
        if original.read_from == ReadFrom::Server {
            let is_same =
                change.generation == 0 || live["metadata"]["generation"] == change.generation;
            return if is_same { Ok(()) } else { Err(Error::EditedMeanwhile(self.target.clone())) };
        }
        let fits = change.edits.iter().all(|edit| has_same_path(original.object(), live, edit));
        if fits { Ok(()) } else { Err(Error::DiffersFromFile(self.target.clone())) }
    }

    pub(super) fn namespace(&self) -> &str {
        self.target.namespace.as_deref().unwrap_or_default()
    }

    pub(super) fn path(&self) -> String {
        self.kind.object_path(self.namespace(), &self.target.name)
    }

    pub(super) fn outcome(&self) -> &'static str {
        if self.live.is_some() { "patched" } else { "created" }
    }

    /// Whether this object is a binding to `role`.
    pub(super) fn binds(&self, role: &Self) -> bool {
        let reference = &self.wanted["roleRef"];
        reference["kind"] == *role.target.kind && reference["name"] == *role.target.name
    }

    /// The server's object in the form of `wanted`, for a comparison with it.
    fn before(&self) -> Option<Value> {
        self.live.as_ref().map(|live| without_nulls(as_written(live.clone())))
    }

    pub(super) fn diff(&self) -> String {
        let now = if self.live.is_some() { "on the server" } else { "absent" };
        let hunks = diff::of_objects(&self.before().unwrap_or_default(), &self.wanted);
        format!("--- {0} ({now})\n+++ {0} (fixed)\n{hunks}", self.target)
    }

    /// A patch that holds only if the object is still at the version of `live`, or else a creation.
    fn request(&self, live: Option<&Value>) -> Request {
        let request = match (live, self.before()) {
            (Some(live), Some(before)) => {
                let mut patch = merge_patch(&before, &self.wanted);
                let metadata = &live["metadata"];
                patch["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();
                // Otherwise the user's next apply would keep our field beside the one it replaced.
                if metadata["annotations"][Meta::LAST_APPLIED].is_string() {
                    patch["metadata"]["annotations"][Meta::LAST_APPLIED] =
                        self.last_applied.to_string().into();
                }
                Request::merge_patch(&self.path(), &patch)
            }
            _ => Request::post(&self.kind.collection_path(Some(self.namespace())), &self.wanted),
        };
        request.parameter("fieldManager", FIELD_MANAGER)
    }

    pub(super) async fn dry_run(&self, server: &Client) -> Result<(), ApiError> {
        self.send_past_status_conflicts(server, async |request| {
            server.read(&request.dry_run()).await
        })
        .await
        .map(drop)
    }

    /// Returns the object as the server now holds it.
    pub(super) async fn send(&self, server: &Client) -> Result<Value, Error> {
        let target = self.target.clone();
        match self
            .send_past_status_conflicts(server, async |request| server.send(&request).await)
            .await
        {
            Ok(json) => Ok(serde_json::from_slice(&json).unwrap_or_default()),
            Err(cause) if cause.code() == Some(409) => Err(Error::EditedMeanwhile(target)),
            Err(cause) => {
                Err(Error::Write { target, outcome: self.outcome(), cause: cause.into() })
            }
        }
    }

    /// A second patch, of `managedFields` alone, where the first took a field from an applier.
    pub(super) async fn return_fields(
        &self,
        server: &Client,
        mut now: Value,
    ) -> Result<(), ApiError> {
        let Some(before) = &self.live else { return Ok(()) };
        let mut conflicts = 0;
        while let Some(entries) = managed_fields::with_fields_returned(before, &now) {
            let version = &now["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
            match server.send(&Request::merge_patch(&self.path(), &patch)).await {
                Err(error) if error.code() == Some(409) && conflicts < MOST_CONFLICTS => {
                    conflicts += 1
                }
                answer => return answer.map(drop),
            }
            now = server.read_as(&Request::get(&self.path())).await?;
        }
        Ok(())
    }

    /// Sends the request, and again after a conflict in which nothing that a user writes has changed.
    async fn send_past_status_conflicts(
        &self,
        server: &Client,
        send: impl AsyncFn(Request) -> Result<Bytes, ApiError>,
    ) -> Result<Bytes, ApiError> {
        let mut live = self.live.clone();
        for _ in 0..MOST_CONFLICTS {
            match send(self.request(live.as_ref())).await {
                Err(conflict) if conflict.code() == Some(409) && live.is_some() => {
                    live = fetch(server, &self.path()).await?;
                    if !self.is_unchanged(live.as_ref()) {
                        return Err(conflict);
                    }
                }
                outcome => return outcome,
            }
        }
        send(self.request(live.as_ref())).await
    }

    /// Whether `now` is the object that was planned for, apart from what the server sets.
    fn is_unchanged(&self, now: Option<&Value>) -> bool {
        let (Some(now), Some(planned)) = (now, &self.live) else { return false };
        now["metadata"]["uid"] == planned["metadata"]["uid"]
            && written_fields(now) == written_fields(planned)
    }
}

/// The fields that a user writes, without the apiVersion and kind that an item of a list lacks.
fn written_fields(object: &Value) -> Value {
    let mut written = as_written(object.clone());
    if let Some(fields) = written.as_object_mut() {
        fields.retain(|key, _| key != "apiVersion" && key != "kind");
    }
    written
}

/// Whether an edit's path means the same in the file's object and in the server's. A step by
/// position needs equal lists, and a step by name needs the element in both or in neither.
fn has_same_path(in_file: &Value, live: &Value, edit: &Edit) -> bool {
    let mut in_file = Some(in_file);
    let mut live = Some(live);
    for step in &edit.path.0 {
        if matches!(step, Segment::Index(_)) && in_file != live {
            return false;
        }
        in_file = in_file.and_then(|value| step.get(value));
        live = live.and_then(|value| step.get(value));
        if matches!(step, Segment::Named { .. }) && in_file.is_some() != live.is_some() {
            return false;
        }
    }
    true
}

/// The JSON merge patch (RFC 7386) from one object to another.
fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let mut patch = json!({});
    for key in old.keys().chain(new.keys()).filter(|&key| before[key] != after[key]) {
        patch[key] = merge_patch(&before[key], &after[key]);
    }
    patch
}
