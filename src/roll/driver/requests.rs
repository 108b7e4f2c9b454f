//! Carries out the state machine's single requests, to the API server and to the user's commands.
//!
//! To *withdraw* a pod is to mark it not ready, so that it leaves its Services.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio::sync::Notify;

use super::Driver;
use crate::cluster;
use crate::concurrent::join_all;
use crate::drain::{self, NodeEvent};
use crate::k8s::Str;
use crate::roll::command::{Host, NodeCommand};
use crate::roll::events::Event;
use crate::roll::machine::{
    CommandEnd, CommandResult, DEFAULT_LEASE_DURATION, LeaseReading, PodName, Reply, Request,
};
use crate::roll::record::{self, RollRecord};
use crate::roll::{liveness, scheduled_reboot, writes};

const NODE_LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

impl Driver<'_> {
    /// Carries out a request for one node. `termination` is the signal that ends the node's command.
    pub(super) async fn answer(&self, request: Request, termination: &Notify) -> Reply {
        // The command may have stopped the API server, for as long as a node may take to return.
        let timeout = self.options.wait_timeout.max(writes::TIMEOUT);
        match request {
            Request::Record(write) => {
                let stored = write.send(self.client, timeout).await;
                Reply::Recorded(stored.map(|record| record.map(Box::new)))
            }
            Request::Withdraw(pods) => Reply::Withdrawn(self.withdraw_pods(&pods).await),
            Request::ReadLease(node) => Reply::Lease(self.read_lease(&node).await),
            Request::Run(host) => Reply::Exited(self.run_node_command(&host, termination).await),
            Request::Uncordon(node) => {
                Reply::Uncordoned(writes::uncordon(self.client, &node, timeout).await)
            }
            Request::Cordon(node) => {
                let roll = &self.record.roll;
                Reply::Cordoned(writes::cordon(self.client, &node, roll, &self.reason()).await)
            }
        }
    }

    /// Marks the pods not ready. Only a refusal that would come again is an error. After any other
    /// failure the pod is still ready, so the state machine asks again.
    async fn withdraw_pods(&self, pods: &[PodName]) -> Result<(), String> {
        let requests =
            pods.iter().map(|pod| drain::withdraw_pod(self.client, &pod.namespace, &pod.name));
        for result in join_all(requests).await {
            if let Err(error) = result
                && matches!(error.code(), Some(400 | 403 | 422))
            {
                return Err(error.to_string());
            }
        }
        Ok(())
    }

    async fn read_lease(&self, node: &str) -> LeaseReading {
        let request = cluster::Request::get(&format!("{NODE_LEASES}/{node}"));
        let spec = match self.client.read_as::<Lease>(&request).await {
            Ok(lease) => lease.spec.unwrap_or_default(),
            Err(error) if error.code() == Some(404) => return LeaseReading::Absent,
            Err(error) if error.code() == Some(403) => return LeaseReading::Forbidden,
            Err(_) => return LeaseReading::Failed,
        };
        let duration = match spec.lease_duration_seconds {
            Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
            None => DEFAULT_LEASE_DURATION,
        };
        let renewed = spec.renew_time.map(|time| time.0).unwrap_or_default();
        LeaseReading::Held { renewed, duration }
    }

    /// Runs the user's command for the node, shows its output, and reads that for news of a reboot.
    async fn run_node_command(&self, host: &Host, termination: &Notify) -> CommandEnd {
        let mut has_announced_reboot = false;
        let on_line = |line: String| {
            has_announced_reboot |= scheduled_reboot::announces_reboot(&line);
            self.observer.event(&host.name, &Event::Output(line));
        };
        let command = self.options.command.as_ref();
        let result = self.run(command, host, termination.notified(), on_line).await;
        CommandEnd { result, has_announced_reboot }
    }

    /// Runs the command of `--check`. The error says how it ended, with the last line that it printed.
    pub(super) async fn run_check(&self) -> Result<(), String> {
        let mut last_line = String::new();
        let on_line = |line: String| {
            if !line.is_empty() {
                last_line = line;
            }
        };
        let check = self.options.check.as_ref();
        match self.run(check, &Host::default(), std::future::pending(), on_line).await {
            CommandResult::Status(0) => Ok(()),
            failure if last_line.is_empty() => Err(failure.describe()),
            failure => Err(format!("{}: {last_line}", failure.describe())),
        }
    }

    /// Runs a command to its end, or until `stop` ends. `on_line` gets each line of its output.
    async fn run(
        &self,
        command: Option<&NodeCommand>,
        host: &Host,
        stop: impl Future<Output = ()>,
        on_line: impl FnMut(String),
    ) -> CommandResult {
        let Some(command) = command else { return CommandResult::NoStatus("is missing".into()) };
        match self.launcher.run(command, host, stop, on_line).await {
            Ok(status) => match status.code() {
                Some(code) => CommandResult::Status(code),
                None => CommandResult::NoStatus(format!("was ended by {status}")),
            },
            Err(error) => CommandResult::NoStatus(format!("could not be run: {error}")),
        }
    }

    /// Writes the present time into the node's record, which shows other machines that this run is
    /// alive. A failure is ignored, since the next renewal makes up for it.
    pub(super) async fn renew_record(&self, node: Str) {
        let renew = |record: &mut RollRecord| {
            if record.run == self.record.run {
                record.renewed = Some(record::now());
            }
        };
        let _ = writes::amend_record(self.client, &node, liveness::RENEWAL_INTERVAL, renew).await;
    }

    /// Creates a Kubernetes Event on a node that is done or has failed. Other events get none.
    pub(super) async fn create_node_event(&self, node: Str, event: Event) {
        let node_event = match event {
            Event::Done { .. } => NodeEvent::Rolled,
            Event::Failed => NodeEvent::RollStopped,
            _ => return,
        };
        drain::create_node_event(self.client, &node, node_event, &self.reason()).await;
    }
}
