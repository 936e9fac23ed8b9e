//! The daemon over its socket: races, retries, bad input and recovery.
#![cfg(test)]

mod admission;
mod bounds;
mod fates;
mod protocol;
mod proxy;
mod recovery;
mod simulation;
mod state;
mod supervision;

use lonca_core::{LeaseItem, LeaseKind, LeaseRequest, LeaseSetId, Line, Millis, Op};
use lonca_daemon::client::{Client, Identity};
use lonca_daemon::protocol::{Enter, Submit};
use lonca_scenarios::{Scenario, World};

/// A daemon after the steps of a scenario.
fn world(scenario: &str) -> World {
    let scenario: Scenario = toml::from_str(scenario).unwrap();
    let mut world = scenario.set_up().unwrap();
    for step in &scenario.steps {
        assert_eq!(world.perform(step).unwrap().outcome, step.outcome);
    }
    world
}

/// Performs a step, given as the inside of its table, and returns its reasons.
fn perform(world: &mut World, step: &str) -> Vec<String> {
    let scenario: Scenario = toml::from_str(&format!("step = [{{ {step} }}]")).unwrap();
    world.perform(&scenario.steps[0]).unwrap().reasons
}

/// A connection that has entered an agent's session.
fn enter(world: &World, agent: &str) -> Client {
    let Identity::Agent { session, .. } = world.identity(&agent.parse().unwrap()) else { panic!() };
    let mut client = connect(world);
    client.call(&Enter { repo: world.name().clone(), session, token: None }).unwrap();
    client
}

fn connect(world: &World) -> Client {
    Client::connect(world.home().socket()).unwrap()
}

fn lease_request(world: &World, agent: &str, symbol: &str) -> Submit {
    let op = Op::LeaseAcquire(LeaseRequest {
        set: LeaseSetId::default(),
        items: vec![LeaseItem { symbol: symbol.parse().unwrap(), kind: LeaseKind::Edit }],
        intent: Line::flatten("work"),
        ttl_ms: Millis::minutes(10),
        until_landed: false,
    });
    connect(world).request(world.name(), &world.identity(&agent.parse().unwrap()), op).unwrap()
}
