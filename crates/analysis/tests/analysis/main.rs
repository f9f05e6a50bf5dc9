//! Tests of the analyses, on random graphs and on code written as text.

mod blocks;
mod calls;
mod dataflow;
mod graphs;
mod semantics;
