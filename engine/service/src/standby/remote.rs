//! A source that is asked over HTTP. [`routes`](super::routes) answers.

use axum::body::Body;
use axum::http::Method;
use treering_format::standby::{Description, Lookup, Report};

use super::Result;
use super::source::{Extent, PATIENCE, Pieces, Source, patience_for};
use crate::admin::{Client, Target, send_pieces};

pub(super) struct Remote(Client);

impl Remote {
    pub fn new(target: Target) -> Self {
        Self(Client::new(target))
    }

    fn get(&self, path: &str) -> Result<Vec<u8>> {
        Ok(self.0.call((Method::GET, path), PATIENCE, Body::empty)?)
    }

    fn post(&self, path: &str, body: Vec<u8>) -> Result<()> {
        // Its server has as long for its part.
        self.0.call((Method::POST, path), 2 * PATIENCE, || body.into())?;
        Ok(())
    }

    fn fetch(&self, path: &str) -> Result<Pieces> {
        Ok(Box::new(self.0.fetch(path, PATIENCE)?.map(|piece| Ok(piece?))))
    }
}

impl Source for Remote {
    fn describe(&self) -> Result<Description> {
        Ok(Description::decode(&self.get("/store")?)?)
    }

    fn look_up(&self, index: u64) -> Result<Lookup> {
        Ok(Lookup::decode(&self.get(&format!("/store/entries/{index}"))?)?)
    }

    fn entries(&self, from: u64, extent: Extent) -> Result<Pieces> {
        self.fetch(&match extent {
            Extent::Committed => format!("/store/committed/{from}"),
            Extent::Recovered => format!("/store/recovered/{from}"),
        })
    }

    fn snapshot(&self, index: u64) -> Result<Pieces> {
        self.fetch(&format!("/store/snapshots/{index}"))
    }

    fn report(&self, standby: u64, report: &Report) -> Result<()> {
        self.post(&format!("/store/reports/{standby}"), report.encode())
    }

    fn roll(&self) -> Result<()> {
        self.post("/store/roll", Vec::new())
    }

    fn hand_in(&self, _: u64, file: Pieces, len: u64) -> Result<()> {
        let path = format!("/store/checkpoints/{len}");
        self.0.call((Method::POST, &path), 2 * patience_for(len), || send_pieces(file))?;
        Ok(())
    }

    fn claim(&self, claim: u64) -> Result<()> {
        self.post(&format!("/store/claims/{claim}"), Vec::new())
    }

    fn cut(&self, claim: u64, cut: u64) -> Result<()> {
        self.post(&format!("/store/claims/{claim}/cut/{cut}"), Vec::new())
    }
}
