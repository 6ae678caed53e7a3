//! The copy of the service that a controller looks after: its role, and its health.

use std::convert::Infallible;
use std::process::Stdio;

use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Settings;
use super::command::{self, Failure};
use super::record::Record;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// No command has had its answer: at the start, while one runs, and if one was abandoned.
    Changing,
    /// A command failed, or the service may have been restarted since.
    Unknown,
    Standby,
    Active,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Initializing,
    Healthy,
    Unhealthy,
    NotResponding,
    MonitorFailed,
}

pub struct Service<'a> {
    settings: &'a Settings,
    role: watch::Sender<Role>,
    health: watch::Sender<Health>,
}

impl<'a> Service<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let role = watch::Sender::new(Role::Changing);
        Self { settings, role, health: watch::Sender::new(Health::Initializing) }
    }

    pub fn role(&self) -> Role {
        *self.role.borrow()
    }

    pub fn health(&self) -> Health {
        *self.health.borrow()
    }

    /// Returns the health as soon as it is `wanted`.
    pub async fn health_that(&self, wanted: impl Fn(Health) -> bool) -> Health {
        let mut health = self.health.subscribe();
        *health.wait_for(|&health| wanted(health)).await.expect("we hold the sender")
    }

    pub async fn become_active(&self, token: u64) -> Result<(), Failure> {
        let mut command = self.command(&self.settings.become_active);
        command.env("FAILOVER_TOKEN", token.to_string());
        self.change(Role::Active, self.run(&mut command)).await
    }

    /// Fails if `out_of_time` comes first.
    pub async fn become_standby(&self, out_of_time: impl Future) -> Result<(), Failure> {
        let mut command = self.command(&self.settings.become_standby);
        let bounded = async {
            tokio::select! {
                biased;
                result = self.run(&mut command) => result,
                _ = out_of_time => Err(Failure::Timeout),
            }
        };
        let was_unknown = self.role() == Role::Unknown;
        let result = self.change(Role::Standby, bounded).await;
        match &result {
            // It was found healthy without being asked for a role, so it must be checked again.
            Ok(()) if was_unknown && self.health() == Health::Healthy => {
                self.health.send_replace(Health::Initializing);
            }
            Ok(()) => {}
            Err(failure) => warn!("become-standby {failure}"),
        }
        result
    }

    pub async fn fence(&self, target: &Record, token: u64) -> Result<(), Failure> {
        let mut command = self.command(&self.settings.fence);
        command
            .env("FAILOVER_TOKEN", token.to_string())
            .env("FAILOVER_TARGET_NAME", &target.name)
            .env("FAILOVER_TARGET_ADDRESS", &target.address)
            .env("FAILOVER_TARGET_TOKEN", target.token.unwrap_or_default().to_string());
        self.run(&mut command).await
    }

    /// Checks the health for as long as it is polled. A check is told which role to expect, so
    /// none runs while that is changing.
    pub async fn monitor(&self) -> Infallible {
        let mut roles = self.role.subscribe();
        while self.health() != Health::MonitorFailed {
            let role = *roles.borrow_and_update();
            tokio::select! {
                biased;
                _ = roles.changed() => continue,
                result = self.check(role), if role != Role::Changing => self.judge(role, result),
            }
            sleep(self.settings.health_interval).await;
        }
        std::future::pending().await
    }

    async fn check(&self, role: Role) -> Result<(), Failure> {
        let role = match role {
            Role::Active => "active",
            Role::Standby => "standby",
            Role::Changing | Role::Unknown => "unknown",
        };
        let mut command = self.command(&self.settings.health);
        command.env("FAILOVER_ROLE", role).stdout(Stdio::null());
        command::run(&mut command, self.settings.health_timeout).await
    }

    fn judge(&self, role: Role, result: Result<(), Failure>) {
        let (health, words) = match &result {
            Ok(()) => (Health::Healthy, "the service is healthy"),
            Err(Failure::Timeout) => (Health::NotResponding, "the service is not responding"),
            Err(failure) if failure.is_unrunnable() => {
                (Health::MonitorFailed, "the monitor failed")
            }
            Err(_) => (Health::Unhealthy, "the service is unhealthy"),
        };
        if result.is_err() && role == Role::Standby {
            self.role.send_replace(Role::Unknown);
        }
        if self.health.send_replace(health) != health {
            match result {
                Ok(()) => info!("{words}"),
                Err(failure) => warn!("{words}: its health check {failure}"),
            }
        }
    }

    async fn change(
        &self,
        to: Role,
        command: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        self.role.send_replace(Role::Changing);
        let result = command.await;
        self.role.send_replace(if result.is_ok() { to } else { Role::Unknown });
        result
    }

    async fn run(&self, command: &mut Command) -> Result<(), Failure> {
        command::run(command, self.settings.command_timeout).await
    }

    /// Names and addresses go in the environment, so the shell never reads them as code.
    fn command(&self, text: &str) -> Command {
        let mut command = command::shell(text);
        command
            .env("FAILOVER_GROUP", &self.settings.group)
            .env("FAILOVER_NAME", &self.settings.name)
            .env("FAILOVER_ADDRESS", &self.settings.address);
        command
    }
}
