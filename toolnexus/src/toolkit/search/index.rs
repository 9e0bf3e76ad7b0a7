//! A BM25 index over the names, descriptions and parameters of tools.

use std::collections::{HashMap, HashSet};

use heck::ToSnakeCase as _;
use rust_stemmers::{Algorithm, Stemmer};

use crate::support::messages::clip;
use crate::tool::ToolSpec;

/// BM25's `k1`, at its usual value. It sets how soon repeats of a term stop raising the score.
const K1: f64 = 1.2;
/// BM25's `b`, at its usual value. It sets how much a long document is penalized.
const B: f64 = 0.75;
/// How many characters of one text are indexed.
const MAX_TEXT_CHARS: usize = 2000;

// How much a term counts in each field. The name and the first line of the description say what a
// tool does, while the rest mostly says how to use it.
const NAME_WEIGHT: f64 = 3.0;
const SUMMARY_WEIGHT: f64 = 3.0;
const DETAILS_WEIGHT: f64 = 0.5;
const PARAMETER_NAME_WEIGHT: f64 = 1.0;
const PARAMETER_DESCRIPTION_WEIGHT: f64 = 0.25;

/// An inverted index in which each tool is a document, identified by its position.
pub(super) struct Index {
    /// For each term, the tools that contain it.
    postings: HashMap<String, Vec<Posting>>,
    /// The weighted number of terms in each tool.
    lengths: Vec<f64>,
    mean_length: f64,
}

/// The occurrences of one term in one tool.
struct Posting {
    position: usize,
    /// The number of occurrences, each weighted by its field.
    frequency: f64,
}

impl Index {
    pub(super) fn new<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Self {
        let stemmer = Stemmer::create(Algorithm::English);
        let mut postings: HashMap<String, Vec<Posting>> = HashMap::new();
        let mut lengths = Vec::new();

        for (position, spec) in specs.enumerate() {
            let frequencies = term_frequencies(spec, &stemmer);
            lengths.push(frequencies.values().sum());
            for (term, frequency) in frequencies {
                postings.entry(term).or_default().push(Posting {
                    position,
                    frequency,
                });
            }
        }

        let mean_length = lengths.iter().sum::<f64>() / lengths.len() as f64;
        Self {
            postings,
            lengths,
            mean_length,
        }
    }

    /// Returns the positions of up to `limit` tools that match `query`, with the best match first.
    pub(super) fn best_matches(&self, query: &str, limit: usize) -> Vec<usize> {
        let scores = self.scores(query);
        let mut ranked: Vec<_> = (0..scores.len())
            .filter(|&position| scores[position] > 0.0)
            .collect();
        ranked.sort_by(|&left, &right| scores[right].total_cmp(&scores[left]));
        ranked.truncate(limit);
        ranked
    }

    /// Returns the BM25 score of each tool. A term that the query repeats counts once.
    fn scores(&self, query: &str) -> Vec<f64> {
        let query_terms = terms(query, &Stemmer::create(Algorithm::English));
        let mut scores = vec![0.0; self.lengths.len()];
        let mut seen = HashSet::new();

        for term in &query_terms {
            if !seen.insert(term) {
                continue;
            }
            let Some(postings) = self.postings.get(term) else {
                continue;
            };

            let idf = self.inverse_document_frequency(postings.len());
            for &Posting {
                position,
                frequency,
            } in postings
            {
                let length_penalty = 1.0 - B + B * self.lengths[position] / self.mean_length;
                scores[position] +=
                    idf * frequency * (K1 + 1.0) / (frequency + K1 * length_penalty);
            }
        }
        scores
    }

    /// Returns the weight of a term that occurs in `matching_tools` tools. Rarer terms weigh more.
    fn inverse_document_frequency(&self, matching_tools: usize) -> f64 {
        let total = self.lengths.len() as f64;
        let matching = matching_tools as f64;
        (1.0 + (total - matching + 0.5) / (matching + 0.5)).ln()
    }
}

/// Counts the terms of a tool, with each occurrence weighted by its field.
fn term_frequencies(spec: &ToolSpec, stemmer: &Stemmer) -> HashMap<String, f64> {
    let mut frequencies = HashMap::new();
    let mut add_field = |text: &str, weight: f64| {
        for term in terms(text, stemmer) {
            *frequencies.entry(term).or_default() += weight;
        }
    };

    let description = spec.description();
    let (summary, details) = description.split_once('\n').unwrap_or((description, ""));
    add_field(spec.name(), NAME_WEIGHT);
    add_field(summary, SUMMARY_WEIGHT);
    add_field(details, DETAILS_WEIGHT);

    if let Some(parameters) = spec.input_schema()["properties"].as_object() {
        for (name, schema) in parameters {
            let description = schema["description"].as_str().unwrap_or_default();
            add_field(name, PARAMETER_NAME_WEIGHT);
            add_field(description, PARAMETER_DESCRIPTION_WEIGHT);
        }
    }
    frequencies
}

/// Splits a text into words, also within `camelCase`, and returns the stem of each.
fn terms(text: &str, stemmer: &Stemmer) -> Vec<String> {
    clip(text, MAX_TEXT_CHARS)
        .to_snake_case()
        .split('_')
        .filter(|word| !word.is_empty())
        .map(|word| stemmer.stem(word).into())
        .collect()
}
