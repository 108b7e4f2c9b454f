//! One object's fix, as a request that changes nothing else and yields to a concurrent edit.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::Error;
use super::managed_fields::{self, FIELD_MANAGER};
use crate::cluster::{ApiError, Client, Request};
use crate::fix::correct::{Origin, Original, as_written};
use crate::fix::{Action, ObjectFix, diff};
use crate::k8s::{Kind, Meta, ObjectRef, Segment, drop_nulls, group_of};
use crate::report::{Change, Sequence};

/// How often a patch is sent again because only the object's status had moved.
const CONFLICTS: usize = 5;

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

/// `None` also where the caller may not look; a write will then tell.
async fn fetch(server: &Client, path: &str) -> Result<Option<Value>, ApiError> {
    match server.read_as(&Request::get(path)).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Write {
    /// `None` if there is nothing to write.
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
            Action::Change { original, .. } if original.origin == Origin::Server => {
                Some(original.object().clone())
            }
            _ => fetch(server, &write.path()).await?,
        };
        let Some(live) = write.live.clone() else { return Ok(Some(write)) };

        write.wanted = as_written(live.clone());
        if let Action::Change { change, original, .. } = &object_fix.action {
            write.check_is_as_judged(change, original, &live)?;
            crate::report::edit(&mut write.wanted, &change.edits);
            let live = Original::new(live.clone(), Origin::Server);
            write.last_applied = without_nulls(live.corrected(&change.kind, &change.edits));
        } else {
            json_patch::merge(&mut write.wanted, printed);
        }
        drop_nulls(&mut write.wanted);
        Ok((write.wanted != without_nulls(as_written(live.clone()))).then_some(write))
    }

    fn check_is_as_judged(
        &self,
        change: &Change,
        original: &Original,
        live: &Value,
    ) -> Result<(), Error> {
        if original.origin == Origin::Server {
            let same =
                change.generation == 0 || live["metadata"]["generation"] == change.generation;
            return if same { Ok(()) } else { Err(Error::EditedMeanwhile(self.target.clone())) };
        }
        // An edit by position, or of a container by name, needs the server's object to have it too.
        let fits = change.edits.iter().all(|edit| {
            let mut pair = (Some(original.object()), Some(live));
            edit.path.0.iter().all(|step| {
                let lists_agree = pair.0 == pair.1;
                let down = |value| step.get(value);
                pair = (pair.0.and_then(down), pair.1.and_then(down));
                match step {
                    Segment::Key(_) => true,
                    Segment::Index(_) => lists_agree,
                    Segment::Named { .. } => pair.0.is_some() == pair.1.is_some(),
                }
            })
        });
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

    pub(super) fn binds(&self, role: &Self) -> bool {
        let reference = &self.wanted["roleRef"];
        reference["kind"] == *role.target.kind && reference["name"] == *role.target.name
    }

    fn before(&self) -> Option<Value> {
        self.live.as_ref().map(|live| without_nulls(as_written(live.clone())))
    }

    pub(super) fn diff(&self) -> String {
        let now = if self.live.is_some() { "on the server" } else { "absent" };
        let hunks = diff::of_objects(&self.before().unwrap_or_default(), &self.wanted);
        format!("--- {0} ({now})\n+++ {0} (fixed)\n{hunks}", self.target)
    }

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
        self.guarded(server, async |request| server.read(&request.dry_run()).await).await.map(drop)
    }

    /// Returns the object as the server now holds it.
    pub(super) async fn send(&self, server: &Client) -> Result<Value, Error> {
        let target = self.target.clone();
        match self.guarded(server, async |request| server.send(&request).await).await {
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
        let (Some(before), mut conflicts) = (&self.live, 0) else { return Ok(()) };
        while let Some(entries) = managed_fields::returned(before, &now) {
            let version = &now["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
            match server.send(&Request::merge_patch(&self.path(), &patch)).await {
                Err(error) if error.code() == Some(409) && conflicts < CONFLICTS => conflicts += 1,
                answer => return answer.map(drop),
            }
            now = server.read_as(&Request::get(&self.path())).await?;
        }
        Ok(())
    }

    /// A conflict stands only if something that a user writes has changed.
    async fn guarded(
        &self,
        server: &Client,
        send: impl AsyncFn(Request) -> Result<Bytes, ApiError>,
    ) -> Result<Bytes, ApiError> {
        let mut live = self.live.clone();
        for _ in 0..CONFLICTS {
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

    fn is_unchanged(&self, now: Option<&Value>) -> bool {
        let essence = |object: &Value| {
            let written = as_written(object.clone());
            let content = written.as_object().into_iter().flatten();
            // An item of a list has no apiVersion and kind.
            let content = content.filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind"));
            (
                object["metadata"]["uid"].clone(),
                content.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>(),
            )
        };
        now.map(essence) == self.live.as_ref().map(essence)
    }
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
