//! A stable sort by `ts` of any number of tuples, in bounded memory.

use crate::flow::spill::{spill_error, temporary_file};
use crate::tuple::{Tuple, Tuples};
use crate::{Error, Result};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

/// How many runs are merged into one, which bounds the open files.
const FAN_IN: usize = 32;

/// Takes all the tuples, and then gives them back in order.
pub(crate) struct Sorter {
    memory: Vec<u8>,
    limit: usize,
    /// Sorted files, in the order of their tuples' arrival, each with how many merges made it.
    runs: Vec<(File, u32)>,
    output: Option<RunMerge>,
}

impl Sorter {
    pub fn new(limit: usize) -> Self {
        Self { memory: Vec::new(), limit, runs: Vec::new(), output: None }
    }

    pub fn push(&mut self, tuple: Tuple<'_>) -> Result<()> {
        self.memory.extend_from_slice(tuple.bytes());
        if self.memory.len() >= self.limit { self.spill().map_err(sort_error) } else { Ok(()) }
    }

    fn write_sorted(&mut self, to: &mut impl Write) -> io::Result<()> {
        // With the stamps beside them, comparing two tuples reads neither.
        let mut tuples: Vec<(i64, Tuple)> = Tuples::new(&self.memory).map(|tuple| (tuple.ts(), tuple)).collect();
        tuples.sort_by_key(|(ts, _)| *ts);
        tuples.iter().try_for_each(|(_, tuple)| to.write_all(tuple.bytes()))?;
        self.memory.clear();
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let run = write_run(|file| self.write_sorted(file))?;
        self.runs.push((run, 0));
        while let Some(start) =
            self.runs.len().checked_sub(FAN_IN).filter(|&start| self.runs[start].1 == self.runs[self.runs.len() - 1].1)
        {
            let level = self.runs[start].1 + 1;
            let mut merge = RunMerge::new(self.runs.drain(start..).map(|(file, _)| reader(file)).collect())?;
            let run = write_run(|file| {
                while let Some(tuple) = merge.next()? {
                    file.write_all(tuple.bytes())?;
                }
                Ok(())
            })?;
            self.runs.push((run, level));
        }
        Ok(())
    }

    /// The next tuple in order. Nothing is pushed after the first call.
    pub fn next(&mut self) -> Result<Option<Tuple<'_>>> {
        if self.output.is_none() {
            let mut last = Vec::with_capacity(self.memory.len());
            self.write_sorted(&mut last).map_err(sort_error)?;
            self.memory = Vec::new();
            let mut runs: Vec<_> = self.runs.drain(..).map(|(file, _)| reader(file)).collect();
            runs.push(Box::new(io::Cursor::new(last)));
            self.output = Some(RunMerge::new(runs).map_err(sort_error)?);
        }
        self.output.as_mut().map_or(Ok(None), |output| output.next().map_err(sort_error))
    }
}

fn sort_error(error: io::Error) -> Error {
    spill_error(error).context("while sorting by `ts`")
}

fn write_run(write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<File> {
    let mut writer = BufWriter::with_capacity(64 << 10, temporary_file()?);
    write(&mut writer)?;
    let mut file = writer.into_inner()?;
    file.rewind()?;
    Ok(file)
}

type Run = Box<dyn BufRead + Send>;

fn reader(file: File) -> Run {
    Box::new(BufReader::with_capacity(32 << 10, file))
}

struct RunMerge {
    /// Each run and its next tuple.
    runs: Vec<(Run, Vec<u8>)>,
    heads: BinaryHeap<Reverse<(i64, usize)>>,
    current: Vec<u8>,
}

impl RunMerge {
    fn new(runs: Vec<Run>) -> io::Result<Self> {
        let mut merge = Self {
            runs: runs.into_iter().map(|run| (run, Vec::new())).collect(),
            heads: BinaryHeap::new(),
            current: Vec::new(),
        };
        (0..merge.runs.len()).try_for_each(|index| merge.read_head(index))?;
        Ok(merge)
    }

    fn read_head(&mut self, index: usize) -> io::Result<()> {
        let (run, head) = &mut self.runs[index];
        if !run.fill_buf()?.is_empty() {
            let mut length = [0; 4];
            run.read_exact(&mut length)?;
            head.resize(u32::from_le_bytes(length) as usize, 0);
            head[..4].copy_from_slice(&length);
            run.read_exact(&mut head[4..])?;
            self.heads.push(Reverse((Tuple::new(head).ts(), index)));
        }
        Ok(())
    }

    fn next(&mut self) -> io::Result<Option<Tuple<'_>>> {
        let Some(Reverse((_, index))) = self.heads.pop() else { return Ok(None) };
        std::mem::swap(&mut self.current, &mut self.runs[index].1);
        self.read_head(index)?;
        Ok(Some(Tuple::new(&self.current)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuple::Batch;
    use crate::{Field, Schema, Type, Value};

    #[test]
    fn is_stable_through_several_levels_of_runs() {
        let schema = Schema::new([Field::new("n", Type::Int)]).unwrap();
        let (mut random, mut batch) = (fastrand::Rng::with_seed(3), Batch::default());
        for n in 0..2500 {
            batch.write(&schema, random.i64(0..50)).push(&Value::Int(n));
        }
        let mut expected: Vec<Tuple> = batch.iter().collect();
        expected.sort_by_key(|tuple| tuple.ts());
        for limit in [50, 5000, usize::MAX] {
            let mut sorter = Sorter::new(limit);
            batch.iter().for_each(|tuple| sorter.push(tuple).unwrap());
            assert!(sorter.runs.len() < 2 * FAN_IN);
            expected.iter().for_each(|tuple| assert_eq!(sorter.next().unwrap(), Some(*tuple)));
            assert_eq!(sorter.next().unwrap(), None);
        }
    }
}
