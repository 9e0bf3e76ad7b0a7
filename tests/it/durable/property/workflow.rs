//! Random workflows, as trees of operations.

/// Operations at this depth contain no others.
const MAX_DEPTH: u32 = 2;

#[derive(Debug, Clone)]
pub(super) struct Workflow {
    pub(super) ops: Vec<Op>,
    /// The number of operations at all depths. Their ids count from 1.
    pub(super) op_count: u32,
    pub(super) has_join: bool,
    /// True if it ends with an error, so that its undos run.
    pub(super) fails: bool,
}

/// One operation of a workflow.
#[toolnexus::data]
#[derive(Debug, Clone)]
pub(super) struct Op {
    pub(super) id: u32,
    pub(super) kind: Kind,
}

#[toolnexus::data]
#[derive(Debug, Clone)]
pub(super) enum Kind {
    Step {
        is_idempotent: bool,
        has_undo: bool,
    },
    /// A step that fails after its effect. The workflow goes on.
    FailingStep,
    /// A call of a tool that is not safe to repeat.
    Call,
    /// A question by `Context::approve`, which suspends by returning an error.
    Approve,
    /// A question by `Context::approval`, which is awaited.
    Approval,
    /// A call of a tool that asks.
    AskingCall,
    Sleep,
    Signal,
    Chunk,
    Artifact,
    /// Branches that run concurrently.
    Join(Vec<Vec<Op>>),
    /// A step chooses one of two branches, and would choose the other if it ran again.
    Choice(Vec<Op>, Vec<Op>),
    /// A call of a durable tool with a workflow of its own.
    Nested(Vec<Op>),
}

impl Workflow {
    pub(super) fn random(seed: u64) -> Self {
        let mut generator = Generator {
            random: fastrand::Rng::with_seed(seed),
            op_count: 0,
            has_join: false,
        };
        let ops = generator.block(0);
        Self {
            ops,
            op_count: generator.op_count,
            has_join: generator.has_join,
            fails: seed % 2 == 1,
        }
    }
}

struct Generator {
    random: fastrand::Rng,
    op_count: u32,
    has_join: bool,
}

impl Generator {
    fn block(&mut self, depth: u32) -> Vec<Op> {
        let lengths = if depth == 0 { 4..7 } else { 1..3 };
        let length = self.random.usize(lengths);
        (0..length).map(|_| self.op(depth)).collect()
    }

    fn op(&mut self, depth: u32) -> Op {
        self.op_count += 1;
        let id = self.op_count;
        // The more numbers a kind has, the likelier it is. Those from 14 on contain further blocks.
        let choices = if depth < MAX_DEPTH { 18 } else { 14 };
        let kind = match self.random.u32(..choices) {
            0..=3 => Kind::Step {
                is_idempotent: self.random.bool(),
                has_undo: self.random.bool(),
            },
            4 => Kind::FailingStep,
            5 | 6 => Kind::Call,
            7 => Kind::Approve,
            8 => Kind::Approval,
            9 => Kind::AskingCall,
            10 => self.random.choice([Kind::Sleep, Kind::Signal]).unwrap(),
            11 | 12 => Kind::Chunk,
            13 => Kind::Artifact,
            14 | 15 => {
                self.has_join = true;
                let branches = self.random.usize(2..4);
                Kind::Join((0..branches).map(|_| self.block(depth + 1)).collect())
            }
            16 => Kind::Choice(self.block(depth + 1), self.block(depth + 1)),
            _ => Kind::Nested(self.block(depth + 1)),
        };
        Op { id, kind }
    }
}
