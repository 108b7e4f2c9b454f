//! The writes that make the temporary PDBs and their Jobs what the workloads need. Each is worked out
//! from what the watches show, so a lost reply or a deleted object needs no rule of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::store::Store;
use super::workload::{WantedPdb, Workload};
use crate::cluster::{ApiError, WatchEvent};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::protect::objects::{Job, Pdb};
use crate::protect::record::RunRecord;
use crate::protect::writes::{AT_ONCE, Deletion, TemporaryPdb, Write};

/// How long a Job lasts from its last renewal.
pub(crate) const LIFETIME: Duration = Duration::from_secs(240);
const RENEWAL_PERIOD: Duration = Duration::from_secs(60);
/// The pause before a write is repeated. It doubles with each repetition.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server that has just started refuses what it allows a moment later, so one refusal says little.
const REFUSALS_TO_BELIEVE: u32 = 3;

/// The run's Jobs, and its writes to them and to PDBs.
pub(crate) struct TemporaryPdbs {
    record: RunRecord,
    job_name: Str,
    /// The Jobs of every run, each with when it was first seen.
    jobs: BTreeMap<ObjectRef, (Job, Instant)>,
    /// The UIDs of the PDBs and Jobs that an earlier run with the same nodes had left at the start.
    inherited: BTreeSet<Str>,
    /// The objects that this run has asked to create, and that no watch has shown since.
    unseen: BTreeSet<ObjectRef>,
    /// By object, the write that is wanted and has been sent.
    attempts: BTreeMap<ObjectRef, Attempt>,
    is_in_place: bool,
}

struct Attempt {
    write: Write,
    /// When it may be sent again. `None` while it awaits its reply.
    repeat_at: Option<Instant>,
    replies: u32,
    /// How many times in a row the server has refused it.
    refusals: u32,
}

fn pdb_ref(pdb: &Pdb) -> ObjectRef {
    ObjectRef::of(&Kind::PDB, &pdb.namespace, &pdb.name)
}

fn job_ref(job: &Job) -> ObjectRef {
    ObjectRef::of(&Kind::JOB, &job.namespace, &job.name)
}

fn job_creation(job: ObjectRef) -> Write {
    Write::CreateJob { job, ttl_seconds: LIFETIME.as_secs() }
}

fn deletion(object: ObjectRef, uid: &Str) -> Deletion {
    Deletion { object, uid: Some(uid.clone()) }
}

impl TemporaryPdbs {
    pub(crate) fn new(record: RunRecord) -> Self {
        Self {
            job_name: record.job_name(),
            record,
            jobs: BTreeMap::new(),
            inherited: BTreeSet::new(),
            unseen: BTreeSet::new(),
            attempts: BTreeMap::new(),
            is_in_place: false,
        }
    }

    pub(crate) fn apply_jobs(&mut self, event: WatchEvent<Job>, now: Instant) {
        match event {
            WatchEvent::Applied(job) => self.put_job(job, now),
            WatchEvent::Deleted(job) => drop(self.jobs.remove(&job_ref(&job))),
            WatchEvent::Replaced(jobs) => {
                let listed: BTreeSet<ObjectRef> = jobs.iter().map(job_ref).collect();
                self.jobs.retain(|object, _| listed.contains(object));
                for job in jobs {
                    self.put_job(job, now);
                }
            }
            WatchEvent::Stale(_) => {}
        }
    }

    fn put_job(&mut self, job: Job, now: Instant) {
        let object = job_ref(&job);
        let first_seen = match self.jobs.get(&object) {
            Some((known, first_seen)) if known.uid == job.uid => *first_seen,
            _ => now,
        };
        self.jobs.insert(object, (job, first_seen));
    }

    /// Makes what an earlier run with the same nodes has left this run's to take over or to remove.
    pub(crate) fn inherit(&mut self, store: &Store) {
        for pdb in store.temporary_pdbs() {
            if pdb.record.as_ref().is_some_and(|record| record.pool == self.record.pool) {
                self.inherited.insert(pdb.uid.clone());
            }
        }
        for (job, _) in self.jobs.values() {
            if job.record.pool == self.record.pool {
                self.inherited.insert(job.uid.clone());
            }
        }
    }

    /// Whether this run may change the PDB. One of another run protects its workload just as well.
    pub(crate) fn owns(&self, pdb: &Pdb) -> bool {
        pdb.record.as_ref().is_some_and(|record| {
            record.run == self.record.run || self.inherited.contains(&pdb.uid)
        })
    }

    /// Whether, at the last call of [`Self::next_writes`], each PDB was as wanted or had been refused.
    pub(crate) fn is_in_place(&self) -> bool {
        self.is_in_place
    }

    pub(crate) fn has_writes_in_flight(&self) -> bool {
        self.attempts.values().any(|attempt| attempt.repeat_at.is_none())
    }

    /// Whether the write to this object has had a reply before.
    pub(crate) fn is_repeated(&self, object: &ObjectRef) -> bool {
        self.attempts.get(object).is_some_and(|attempt| attempt.replies > 0)
    }

    /// The writes to send now.
    pub(crate) fn next_writes(
        &mut self,
        workloads: &BTreeMap<ObjectRef, Workload>,
        store: &Store,
        now: Instant,
    ) -> Vec<Write> {
        self.unseen.retain(|object| {
            let namespace = object.namespace.as_deref().unwrap_or_default();
            !self.jobs.contains_key(object) && store.pdb(namespace, &object.name).is_none()
        });
        let mut wanted = self.pdb_writes(workloads, store);
        wanted.extend(self.job_writes(store, now));
        self.attempts.retain(|object, attempt| {
            attempt.repeat_at.is_none() || wanted.get(object) == Some(&attempt.write)
        });
        self.is_in_place = wanted.iter().all(|(object, write)| {
            let refusals = self.attempts.get(object).map_or(0, |attempt| attempt.refusals);
            matches!(write, Write::Delete(_) | Write::RenewJob { .. })
                || refusals >= REFUSALS_TO_BELIEVE
        });

        let mut in_flight =
            self.attempts.values().filter(|attempt| attempt.repeat_at.is_none()).count();
        let mut writes = Vec::new();
        for (object, write) in wanted {
            // A PDB that overlaps another makes evictions fail, so a deletion waits for no other write.
            let must_queue = in_flight >= AT_ONCE && !matches!(write, Write::Delete(_));
            if !must_queue && self.start_attempt(object, &write, now) {
                in_flight += 1;
                writes.push(write);
            }
        }
        writes
    }

    /// Returns whether the write is to be sent now.
    fn start_attempt(&mut self, object: ObjectRef, write: &Write, now: Instant) -> bool {
        let attempt = self.attempts.entry(object.clone()).or_insert_with(|| Attempt {
            write: write.clone(),
            repeat_at: Some(now),
            replies: 0,
            refusals: 0,
        });
        if attempt.repeat_at.take_if(|time| *time <= now).is_none() {
            return false;
        }
        if matches!(write, Write::CreateJob { .. } | Write::CreatePdb(_)) {
            self.unseen.insert(object);
        }
        true
    }

    /// Takes in the reply to a write. Returns the server's words if it has now refused it for good.
    pub(crate) fn on_reply(
        &mut self,
        object: &ObjectRef,
        result: Result<(), ApiError>,
        now: Instant,
    ) -> Option<String> {
        let attempt = self.attempts.get_mut(object)?;
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(attempt.replies));
        attempt.repeat_at = Some(now + pause.min(LONGEST_PAUSE));
        attempt.replies += 1;
        match result {
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => {
                attempt.refusals += 1;
                if attempt.refusals == REFUSALS_TO_BELIEVE { Some(error.to_string()) } else { None }
            }
            _ => {
                attempt.refusals = 0;
                None
            }
        }
    }

    fn pdb_writes(
        &self,
        workloads: &BTreeMap<ObjectRef, Workload>,
        store: &Store,
    ) -> BTreeMap<ObjectRef, Write> {
        let mut writes = Vec::new();
        let mut needed_uids = FxHashSet::default();
        for (key, workload) in workloads {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            let existing = store.pdb(namespace, &workload.pdb_name);
            if workload.awaits_taint() && workload.wanted_pdb().is_some() {
                // With the Job in place, the PDB follows the taint in one request.
                let job = self.job_in(namespace);
                if !self.jobs.contains_key(&job) {
                    writes.push(job_creation(job));
                }
            } else if let Some(wanted) = workload.wanted_pdb() {
                needed_uids.extend(existing.map(|pdb| &pdb.uid));
                writes.extend(self.write_towards(namespace, workload, &wanted, existing));
            } else if let Some(pdb) = existing
                && pdb.record.is_some()
                && workload.counts.own_pdb.is_some()
            {
                // Two PDBs make every eviction fail, and the run that made this one may be dead.
                writes.push(Write::Delete(deletion(pdb_ref(pdb), &pdb.uid)));
            }
        }
        for pdb in store.temporary_pdbs() {
            if self.owns(pdb) && !needed_uids.contains(&pdb.uid) {
                writes.push(Write::Delete(deletion(pdb_ref(pdb), &pdb.uid)));
            }
        }
        writes.into_iter().map(|write| (write.object().clone(), write)).collect()
    }

    /// The next write that a workload's PDB needs, if any. The namespace's Job comes first.
    fn write_towards(
        &self,
        namespace: &str,
        workload: &Workload,
        wanted: &WantedPdb<'_>,
        existing: Option<&Pdb>,
    ) -> Option<Write> {
        if existing.is_some_and(|pdb| !self.owns(pdb)) {
            return None;
        }
        let job = self.job_in(namespace);
        let Some((Job { uid: job_uid, .. }, _)) = self.jobs.get(&job) else {
            return Some(job_creation(job));
        };
        let is_as_wanted = existing.is_some_and(|pdb| {
            pdb.selector.as_ref() == Some(wanted.selector)
                && pdb.min_available == Some(wanted.min_available)
                && pdb.owner_uid.as_ref() == Some(job_uid)
        });
        if is_as_wanted {
            return None;
        }
        let pdb = TemporaryPdb {
            object: ObjectRef::of(&Kind::PDB, namespace, &workload.pdb_name),
            selector: wanted.selector.clone(),
            min_available: wanted.min_available,
            job_uid: job_uid.clone(),
        };
        Some(if existing.is_some() { Write::UpdatePdb(pdb) } else { Write::CreatePdb(pdb) })
    }

    /// The run's Job in this namespace, whether or not it exists.
    fn job_in(&self, namespace: &str) -> ObjectRef {
        ObjectRef::of(&Kind::JOB, namespace, &self.job_name)
    }

    /// Renews this run's Jobs, and deletes each inherited one that no longer owns a PDB.
    fn job_writes(&self, store: &Store, now: Instant) -> BTreeMap<ObjectRef, Write> {
        let mut writes = BTreeMap::new();
        for (object, (job, first_seen)) in &self.jobs {
            if job.record.run == self.record.run {
                // The TTL counts from the Job's completion, which is its creation.
                let renewals = (now - *first_seen).as_secs() / RENEWAL_PERIOD.as_secs();
                let ttl_seconds = renewals * RENEWAL_PERIOD.as_secs() + LIFETIME.as_secs();
                if job.ttl_seconds < ttl_seconds {
                    writes.insert(
                        object.clone(),
                        Write::RenewJob { job: object.clone(), ttl_seconds },
                    );
                }
            } else if self.inherited.contains(&job.uid)
                && store.pdbs_in(&job.namespace).all(|pdb| pdb.owner_uid.as_ref() != Some(&job.uid))
            {
                writes.insert(object.clone(), Write::Delete(deletion(object.clone(), &job.uid)));
            }
        }
        writes
    }

    /// All that this run has made or inherited, or may have made. The PDBs come before the Jobs.
    pub(crate) fn final_deletions(&self, store: &Store) -> Vec<Deletion> {
        let mut uids: BTreeMap<ObjectRef, Option<Str>> = BTreeMap::new();
        for object in &self.unseen {
            uids.insert(object.clone(), None);
        }
        for pdb in store.temporary_pdbs().filter(|pdb| self.owns(pdb)) {
            uids.insert(pdb_ref(pdb), Some(pdb.uid.clone()));
        }
        for (object, (job, _)) in &self.jobs {
            if job.record.run == self.record.run || self.inherited.contains(&job.uid) {
                uids.insert(object.clone(), Some(job.uid.clone()));
            }
        }
        let all = uids.into_iter().map(|(object, uid)| Deletion { object, uid });
        let (mut pdbs, jobs): (Vec<_>, Vec<_>) = all.partition(Deletion::is_of_pdb);
        pdbs.extend(jobs);
        pdbs
    }
}
