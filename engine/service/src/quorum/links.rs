//! Making and taking links. Each is authenticated, and is to the right member of the right cluster.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use futures_util::future::join_all;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use treering_format::quorum::{Hello, Member, MemberId};

use super::link::{Link, LinkError, within};
use super::network::{Network, Stream};
use super::shared::Times;
use crate::complaints::Complaints;
use crate::config::Ensemble;
use crate::ports::ACCEPT_RETRY;

/// How many links may be on their way in at once.
const MAX_HANDSHAKES: usize = 64;

pub(super) struct Links {
    network: Box<dyn Network>,
    pub ensemble: Ensemble,
    pub times: Times,
    pub hello: RefCell<Hello>,
    /// The addresses that the cluster itself has. They are tried before the configured ones.
    roster: RefCell<BTreeMap<u64, Member>>,
    complaints: RefCell<Complaints>,
}

impl Links {
    pub fn new(network: impl Network + 'static, ensemble: Ensemble, times: Times) -> Rc<Self> {
        let configured =
            ensemble.members.iter().map(|(&number, one)| (number, one.is_observer)).collect();
        let hello = Hello { configured, ..Hello::default() }.into();
        let network = Box::new(network);
        Rc::new(Self {
            network,
            ensemble,
            times,
            hello,
            roster: RefCell::default(),
            complaints: RefCell::default(),
        })
    }

    pub fn learn(&self, number: u64, member: &Member) {
        self.roster.borrow_mut().insert(number, member.clone());
    }

    /// Those of all the members that it has heard of.
    pub fn numbers(&self) -> Vec<u64> {
        let mut all = self.roster.borrow().clone();
        all.extend(self.ensemble.members.clone());
        all.into_keys().collect()
    }

    /// Links to all the others that answer, whatever cluster they are in.
    pub async fn reach_others(&self) -> Vec<Link> {
        let others = self.numbers().into_iter().filter(|&number| number != self.ensemble.my_id);
        join_all(others.map(|number| self.reach(number))).await.into_iter().flatten().collect()
    }

    /// A link to this very member of our own cluster.
    pub async fn dial(&self, id: MemberId) -> Result<Link, LinkError> {
        let link = self.reach(id.number).await?;
        self.check_cluster(&link.peer)?;
        if link.peer.from == Some(id) { Ok(link) } else { Err(LinkError::Emptied) }
    }

    /// A link to whoever has this number now.
    pub async fn reach(&self, number: u64) -> Result<Link, LinkError> {
        let known = [self.roster.borrow().get(&number), self.ensemble.members.get(&number)]
            .map(|one| one.cloned());
        let mut addresses: Vec<_> =
            known.into_iter().flatten().map(|one| (one.host, one.port)).collect();
        addresses.dedup();
        // A member that lists itself as 0.0.0.0 says nothing of where it is.
        let is_nowhere =
            |host: &str| host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified());
        if addresses.iter().any(|(host, _)| !is_nowhere(host)) {
            addresses.retain(|(host, _)| !is_nowhere(host));
        }
        let mut outcome = Err(LinkError::Silent);
        for (host, port) in addresses {
            outcome = within(self.times.election, self.connect(number, &host, port)).await;
            let Err(error) = &outcome else { break };
            self.note(format_args!("member {number} at {host}:{port}"), error);
        }
        outcome
    }

    async fn connect(&self, number: u64, host: &str, port: u16) -> Result<Link, LinkError> {
        let mut stream = self.network.connect(host, port).await?;
        if let Some(tls) = &self.ensemble.tls {
            // Names are checked below, in the same way in both directions.
            let unnamed = ServerName::from(IpAddr::from(Ipv4Addr::UNSPECIFIED));
            let certificate;
            (stream, certificate) =
                secured(TlsConnector::from(tls.client.clone()).connect(unnamed, stream).await?);
            certificate
                .filter(|certificate| tls.is_for(certificate, host))
                .ok_or(LinkError::Unnamed)?;
        }
        let hello = self.hello.borrow().clone();
        let link = Link::greet(stream, &hello).await?;
        if link.peer.from.is_some_and(|id| id.number == number) {
            Ok(link)
        } else {
            Err(LinkError::OtherMember)
        }
    }

    /// Has `serve` take each link from a member of our cluster, or from a tool. Anyone else who is
    /// authenticated learns only our hello.
    pub async fn listen(
        self: &Rc<Self>,
        serve: impl AsyncFn(Link) + Clone + 'static,
    ) -> Infallible {
        // Dropping one ends its handshake. The oldest gives way, so idle strangers block nobody.
        let mut handshakes = VecDeque::<oneshot::Sender<()>>::new();
        loop {
            let Ok(stream) = self.network.accept().await else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (links, serve, (handshake, ousted)) =
                (self.clone(), serve.clone(), oneshot::channel());
            handshakes.retain(|handshake| !handshake.is_closed());
            handshakes.push_back(handshake);
            handshakes.drain(..handshakes.len().saturating_sub(MAX_HANDSHAKES));
            spawn_local(async move {
                let admitted = tokio::select! {
                    biased;
                    admitted = within(links.times.election, links.admit(stream)) => admitted,
                    _ = ousted => return,
                };
                match admitted {
                    Ok(link) => serve(link).await,
                    Err(error) => links.note(format_args!("a link to this member"), &error),
                }
            });
        }
    }

    async fn admit(&self, mut stream: Stream) -> Result<Link, LinkError> {
        let mut is_named = true;
        if let Some(tls) = &self.ensemble.tls {
            let certificate;
            (stream, certificate) =
                secured(TlsAcceptor::from(tls.server.clone()).accept(stream).await?);
            let roster = self.roster.borrow();
            let mut members = roster.values().chain(self.ensemble.members.values());
            is_named = certificate
                .is_some_and(|shown| members.any(|member| tls.is_for(&shown, &member.host)));
        }
        let hello = self.hello.borrow().clone();
        let link = Link::greet(stream, &hello).await?;
        if link.peer.from.is_some() {
            self.check_cluster(&link.peer)?;
        }
        if is_named { Ok(link) } else { Err(LinkError::Unnamed) }
    }

    pub fn check_cluster(&self, peer: &Hello) -> Result<(), LinkError> {
        match self.hello.borrow().charter.zip(peer.charter) {
            Some((ours, theirs)) if ours.cluster == theirs.cluster => Ok(()),
            Some(_) => Err(LinkError::OtherCluster),
            None => Err(LinkError::NoCluster),
        }
    }

    /// Tells the operator of an error that will not pass by itself.
    pub fn note(&self, subject: std::fmt::Arguments<'_>, error: &LinkError) {
        if error.needs_operator() {
            let is_handshake = matches!(error, LinkError::Io(_));
            let hint =
                if is_handshake { "; compare quorum.secret or the sslQuorum settings" } else { "" };
            self.complain(format!("{subject} is of no use: {error}{hint}"));
        }
    }

    pub fn complain(&self, complaint: String) {
        self.complaints.borrow_mut().make(complaint, Instant::now().into_std());
    }
}

fn secured(stream: impl Into<TlsStream<Stream>>) -> (Stream, Option<CertificateDer<'static>>) {
    let stream = stream.into();
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
    (Box::new(stream), certificate)
}
