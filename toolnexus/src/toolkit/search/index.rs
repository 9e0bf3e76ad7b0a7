//! BM25 over the tools' names, descriptions and parameters.

use std::collections::{HashMap, HashSet};

use heck::ToSnakeCase as _;
use rust_stemmers::{Algorithm, Stemmer};
use serde_json::Value;

use crate::support::messages::clip;
use crate::tool::ToolSpec;

/// BM25's usual constants: how soon repeats stop counting, and how much length does.
const K1: f64 = 1.2;
const B: f64 = 0.75;
/// The characters of one text that are indexed.
const MAX_TEXT: usize = 2000;

pub(super) struct Index {
    /// For each word, the tools that have it, with how much of it they have.
    postings: HashMap<String, Vec<(usize, f64)>>,
    lengths: Vec<f64>,
    mean_length: f64,
}

/// The stems of the words, with `camelCase` taken apart.
fn stems(text: &str, stemmer: &Stemmer) -> Vec<String> {
    clip(text, MAX_TEXT)
        .to_snake_case()
        .split('_')
        .filter(|word| !word.is_empty())
        .map(|word| stemmer.stem(word).into())
        .collect()
}

/// Each text with its weight. A name and a first line say what a tool does, and the rest mostly
/// how.
fn fields(spec: &ToolSpec) -> impl Iterator<Item = (&str, f64)> {
    let (first, rest) = spec
        .description()
        .split_once('\n')
        .unwrap_or((spec.description(), ""));
    let parameters = spec.input_schema()["properties"]
        .as_object()
        .into_iter()
        .flatten();
    let parameters = parameters.flat_map(|(name, schema): (_, &Value)| {
        [
            (name.as_str(), 1.0),
            (schema["description"].as_str().unwrap_or_default(), 0.25),
        ]
    });
    [(spec.name(), 3.0), (first, 3.0), (rest, 0.5)]
        .into_iter()
        .chain(parameters)
}

impl Index {
    pub(super) fn new<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Self {
        let (stemmer, mut postings, mut lengths) = (
            Stemmer::create(Algorithm::English),
            HashMap::<_, Vec<_>>::new(),
            Vec::new(),
        );
        for (position, spec) in specs.enumerate() {
            let mut counts = HashMap::<_, f64>::new();
            for (text, weight) in fields(spec) {
                stems(text, &stemmer)
                    .into_iter()
                    .for_each(|stem| *counts.entry(stem).or_default() += weight);
            }
            lengths.push(counts.values().sum());
            counts.into_iter().for_each(|(stem, count)| {
                postings.entry(stem).or_default().push((position, count))
            });
        }
        Self {
            postings,
            mean_length: lengths.iter().sum::<f64>() / lengths.len() as f64,
            lengths,
        }
    }

    /// The positions of the tools that fit `query` best.
    pub(super) fn best(&self, query: &str, limit: usize) -> Vec<usize> {
        let (mut scores, mut seen) = (vec![0.0; self.lengths.len()], HashSet::new());
        let words = stems(query, &Stemmer::create(Algorithm::English));
        for found in words
            .iter()
            .filter(|word| seen.insert(*word))
            .filter_map(|word| self.postings.get(word))
        {
            let rarity = (1.0
                + (scores.len() as f64 - found.len() as f64 + 0.5) / (found.len() as f64 + 0.5))
                .ln();
            for &(position, count) in found {
                scores[position] += rarity * count * (K1 + 1.0)
                    / (count + K1 * (1.0 - B + B * self.lengths[position] / self.mean_length));
            }
        }
        let mut ranked: Vec<_> = (0..scores.len())
            .filter(|position| scores[*position] > 0.0)
            .collect();
        ranked.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        ranked.truncate(limit);
        ranked
    }
}
