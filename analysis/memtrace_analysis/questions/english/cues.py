"""The evidence for each question. A question's score is the sum of the weights of its cues that are present."""

_USES = (
    r"(?:us(?:e|es|ed|ing)|eat\w*|ate|hog\w*|tak(?:e|es|ing)|took|consum\w+|occup\w+|fill\w*|hold\w*|held|chew\w*|"
    r"gobbl\w+|suck\w*|allocat(?:e|es|ed|ing)|need\w*|costs?|requir\w+|wast\w+|burn\w*|steal\w*|grab\w*)"
)
_GPU = r"(?:@devices|gpus?|devices?)"
_SIDE = r"@(?:devices|ranks|local_ranks|steps|phase|region)"
_MORE = r"(?:more|less|higher|lower|bigger|larger|smaller|worse|heavier|fuller|greater|twice|double|extra|@times)"
_GROWS = r"(?:grow\w*|grew|increas\w+|climb\w*|creep\w*|crept|ris(?:e|es|ing)|rose|accumulat\w+|pil\w+ up|build\w* up|drift\w*|go\w* up|balloon\w*|gain\w*|trend\w* up\w*|(?<=memory )fill\w* up|(?<=ly )fill\w*|swell\w*|inch\w* up|get\w* (?:bigger|larger|higher))"
_THINGS = r"(?:allocations?|tensors?|blocks?|objects?|buffers?|consumers?|users?|hogs?|offenders?|holders?|contributors?|culprits?|hotspots?|sites?|things|stuff|items)"
_SITE = r"@(?:by|which)_(?:site|line|file|op|module|category|block)"
_HOST = r"\b(?:rss|pss|uss|shm|shared memory|page locked|cgroup|htop|swap|resident set|glibc)\b|(?<!is )\bpinned\b(?! segments?| by| blocks)"

# In order of precedence: the earlier question wins a tie.
CUES: dict[str, tuple[tuple[int, str], ...]] = {
    "fragmentation": (
        (22, r"\bfrag(?:ment\w*)?\b|\bdefrag"),
        (14, r"\b(?:largest|biggest|max\w*) (?:\w+ )?(?:free|contiguous)|\bfree (?:blocks?|chunks?)|\bcontiguous|\bholes\b|\binactive split"),
        (7, r"\bsegments?\b"),
        (12, r"\b(?:reserved|free|cached?|available|unused|plenty|enough|room)\b.*\b(?:but|yet|still|and)\b.*(?:(?:can not|fail\w*(?: to)?|will not) (?:\w+ )?(?:allocate|get|fit)|(?:allocat\w+|request|@size) fail)"),
        (12, r"can not (?:\w+ )?allocate.*\b(?:with|when|though|although|despite|but|while)\b.*\b(?:reserved|free|cached?|available)\b"),
        (6, r"\b(?:pin(?:s|ning)|pinned by)\b.*\b(?:cache|reserved|segments?)|\breserved (?:but|and) (?:not allocated|unallocated|unused)"),
        (22, r"\breserved\b.*(?:@size|allocation|request)(?: \w+){0,2} fail"),
        (11, r"\b(?:keeps?|prevents?|stops?|blocks?)\b.*\b(?:cache|reserved)\b.*\b(?:released|returned|freed|reused)|\bunusable\b"),
    ),
    "rpc": ((13, r"\brpcs?\b|\brrefs?\b|\btensorpipe|\bremote(?:ly)?\b|\bcallees?\b|\bdist\w* autograd|\bparameter server"), (5, r"\bcallers?\b|\bwho called\b|on behalf of|@ranks .* for (?:the )?@ranks")),
    "leaks": (
        (20, r"\bleak\w*"),
        (7, rf"\b{_GROWS}"),
        (5, rf"\b(?:keeps?|kept|steadily|slowly|gradually|constantly|continuously|monotonically|always|forever)\b.*\b{_GROWS}|\b{_GROWS}.*(?:@by_step|@by_other|over time|without bound|steadily|slowly|forever|@step_range)"),
        (9, r"\b(?:los(?:e|es|ing)|lost)\b.*@by_step|@by_step.*\b(?:los(?:e|es|ing)|lost)\b|\b(?:losing|bleeding) memory|\bmore and more\b|\bslope\b|\bunbounded"),
        (8, r"\b(?:never|not)(?: \w+){0,2} (?:freed|released|reclaimed|collected|cleaned|deallocated|go\w* (?:back )?down)\b|\bunfreed|\bretain\w*|\bretention"),
        (11, r"@by_step.*\b(?:add\w*|costs? (?:another|an extra)|leaves?)\b|\b(?:add\w*|another|extra|more|higher)\b.*@by_(?:step|other)"),
        (12, r"\bgc\b|\b(?:reference|ref) cycles?|\bgarbage\b"),
        (9, r"\bhow (?:many steps|long)\b.*(?:\b(?:until|before|till|left)\b|@at_failure)"),
        (7, r"\b(?:memory|usage|it) (?:\w+ )?(?:stable|flat|steady|level\w* off|plateau\w*)\b"),
        (5, rf"(?:@cpu|@role).*\b{_GROWS}|\b{_GROWS}.*(?:@cpu|@role)"),
        (8, r"\b(?:hold\w*|hang\w*) on(?: ?to)?\b|\b(?:kept|keep\w*|surviv\w+|carr\w+|persist\w*)\b.*\b(?:between|across) steps|\bforg[eo]t\w* to (?:free|detach|delete)|\bdetach"),
        (7, r"\b(?:eventually|after a while|after (?:a few |many |some )?hours|the longer)\b.*\b(?:memory|more|full)\b|\bmemory\b.*\bthe longer\b"),
    ),
    "failure": (
        (13, r"@pasted_oom|@pasted_death"),
        (9, r"\boom\b|\bout of @cpu|\bran out\b|\bruns? out\b|\brunning out\b"),
        (8, r"\b(?:crash\w*|fail\w*|die[ds]?|dying|dead|death|kill(?:ed|er|s)|sigkill\w*|sigbus|segfault\w*|bus error|f[ae]ll\w* over|went down|bomb\w*|abort\w*|terminated)\b"),
        (5, r"\bblew up|\bblow\w* up|\bexplod\w+|\bwent wrong|\bwhy\b.*\b(?:stop|stopped|exit|exited|quit)\b|can not (?:\w+ )?allocate|(?:does|did|will) not fit|\bexhausted|\berrors?\b|\bexception"),
        (7, r"@at_failure"),
        (6, r"\boom\b.*\b(?:but|though|although|despite|while|with|when)\b"),
        (4, r"(?:@cpu|@role).*\b(?:oom|killed|killer|die[ds]|crash\w*)\b|\b(?:oom|kill\w+)\b.*(?:@cpu|@role)"),
    ),
    "collectives": (
        (13, r"\bcollectives?\b|@pasted_timeout"),
        (9, r"@collective"),
        (10, r"\b(?:hang(?:s|ing)?(?! around| on)|hung|stuck(?! around)|deadlock\w*|freez\w+|froze\w*|stall\w*|stragglers?|desync\w*|out of sync|time ?outs?|timed out|watchdog|never arrive\w*)\b|\bwait\w* (?:for|on)\b|\bwaiting\b"),
        (9, r"\b(?:nccl|gloo|comms?|communication|distributed) (?:calls?|ops?|operations?|traffic|volume|messages?)|\bcommunicat(?:e|es|ed|ing|ion)\b|\bcomms\b|\btraffic\b"),
        (4, r"\b(?:mismatch\w*|disagree\w*|sent|send\w*|gloo)\b"),
        (9, r"\b(?:sent|send\w*|transferred|exchanged|moved|synced)\b.*\b(?:nccl|gloo|network|between (?:the )?(?:ranks|gpus|nodes))\b"),
        (6, r"\bblocked\b|\bnot (?:making )?progress"),
    ),
    "contexts": (
        (17, r"\bcontexts?\b(?! length| window| size)|\bstrays?\b|\bsetdevice\b"),
        (11, rf"(?<!\w)(?:@count|extra|many|multiple|several|all(?: the| my)?|other|phantom|ghost|duplicate|additional) (?:\w+ )?(?:processes|pids|ranks)\b.*\b(?:on|in|touch\w*|using|use) (?:the |my |one )?(?:same )?{_GPU}"),
        (11, rf"{_GPU} (?:has|have|shows?|lists?|with) (?:so )?(?:@count|extra|many|multiple|several) (?:\w+ )?(?:processes|pids)|\bextra (?:\w+ )?process"),
        (11, rf"\bwrong {_GPU}|\bmisplaced\b|\bmaplocation\b|\b(?:not|other than)(?: on)? (?:its|their) own|\banother rank {_GPU}|\bshould not be (?:on|there)"),
        (10, rf"(?:@by_rank|@which_rank|@ranks|\branks|\beveryone|\bprocesses)\b.*\b(?:show\w* up|appear\w*|land\w*|end\w* up|touch\w*|sit\w*|also (?:on|us\w+)|have memory|has memory)\b.*{_GPU}"),
        (9, rf"\bwhy\b.*(?:@by_rank|@ranks) (?:\w+ )?(?:@size )?(?<!memory )on {_GPU}|\b(?:who|what) (?:\w+ )?(?:touch\w+|initiali[sz]\w+|woke|opened) (?:up )?(?:@devices|cuda)"),
        (13, r"(?:@by_rank(?: \w+){1,3} @size|@size (?:\w+ )?@by_rank) (?:\w+ )*on @devices"),
        (4, r"\bsmi\b.*\b(?:processes|pids)\b|\b(?:processes|pids)\b.*\bsmi\b"),
        (11, r"(?:@by_rank|\ball (?:the |my )?(?:ranks|processes|workers)|\bother ranks|@excluded)\b(?: \w+){1,3} (?:~ )?@size (?:\w+ )*on (?:the )?@devices"),
        (6, r"@count (?:\w+ )?(?:processes|pids)"),
    ),
    "host_memory": (
        (11, _HOST),
        (7, r"@cpu"),
        (12, r"\b(?:how|is|are)\b.*\b(?:close|near|much|full|enough|left|free)\b.*(?:@cpu(?! tensors| allocations)|\b(?:cgroup|shm)\b)(?!.*(?:grow|leak|peak))"),
        (7, r"@role"),
        (3, r"\bworkers?\b|\bdataset\b"),
        (5, r"(?:@cpu|@role).*\b(?:duplicate\w*|cop(?:y|ies)|limit)\b|\b(?:duplicate\w*|cop(?:y|ies))\b.*@cpu"),
        (8, r"\b(?:container|docker|pod|slurm)\b.*\b(?:limit|memory)\b|\bmemory\b.*\b(?:container|docker|pod)\b"),
    ),
    "timeline": (
        (13, r"\btimeline\b|\b(?:plot|chart|draw|visuali[sz]e|sparkline|curve|diagram)\b|(?<!cuda )(?<!the )(?<!autograd )\bgraph\b|\bthe graph of"),
        (10, r"\b(?:over|across|through|with|vs|against) time\b|\bhistory\b|\bevol\w+|\btrend\b|\bprogression|\bsawtooth|\bover the course"),
        (6, r"\b(?:over|throughout|across|through) (?:the )?(?:whole |entire )?(?:run|job|training|steps)\b|\bas training"),
        (6, r"@window"),
        (4, r"@window.*@at_failure|\bmemory\b.*\bleading\b"),
        (5, r"@by_step|\bstep by step"),
        (3, r"@step_range"),
        (12, rf"\bwhen (?:did|does|is|was)\b.*\b(?:spik\w+|jump\w*|drop\w*|start\w*|beg[ia]n\w*|{_GROWS})"),
        (8, r"\bhow (?:did|does|has)\b.*\b(?:change\w*|vary|develop\w*|behave)"),
        (9, r"^(?:show |what was )?(?:me )?(?:the )?(?:gpu )?(?:memory|usage)(?: usage)? (?:@devices |@ranks |on |of )*@at_failure"),
    ),
    "compare": (
        (7, r"\bcompar\w+|\bcontrast\b|\bside by side"),
        (5, r"\bdiff\w*|\bdelta\b|\bvs\b|@versus|\bchanged?\b"),
        (16, rf"{_SIDE}.*\b(?:vs|than|against)\b.*{_SIDE}|@versus"),
        (14, rf"\b(?:compar\w+|diff\w*|changed?|delta|contrast|same)\b.*(?:{_SIDE}|@step_range|@by_(?:rank|device|phase)|\b(?:ranks|gpus|devices|phases|steps)\b)|(?:{_SIDE}|\branks|\bgpus).*\b(?:differ\w*|compar\w+|the same)"),
        (10, rf"(?:{_SIDE}|\b(?:one|some|a) (?:rank|gpu|device)s?\b).*(?<!\w){_MORE}\b(?! (?:than )?@size)(?! processes| context| and more)"),
        (10, rf"(?<!\w){_MORE}\b(?: memory)? (?:on|in|during|for) (?:the )?(?:{_SIDE}|one (?:rank|gpu))|\b(?:more|bigger|larger|higher|worse)\b.*{_SIDE} or (?:the )?{_SIDE}"),
        (6, r"\b(?:than|vs|from|to|with|against) (?:all )?(?:of )?(?:the |its )?(?:others?|rest|peers|everyone|everybody|neighbou?rs?)\b"),
        (12, r"@(ranks|devices)\b.*@size.*@\1\b.*@size|@size (?:\w+ )?@(ranks|devices)\b.*@size (?:\w+ )?@\2"),
        (12, r"\b(?:im|un)?balanc\w+|\buneven\w*|\bevenly\b|\bskew\w*|\blopsided|\bunequal|\boutliers?\b|\bodd one out"),
        (9, rf"\b(?:spik\w+|jump\w*|surge\w*|bump\w*|happen\w*|special|unusual|blew up)\b.*@steps|@steps.*\b(?:spik\w+|jump\w*|surge\w*)"),
        (14, rf"\bwhat (?:\w+ )?(?:{_GROWS}|changed|added) @step_range"),
        (12, r"\b(?:train|training)\b.*\b(?:vs|than|but|and|with|to)\b.*@region|@region.*\b(?:vs|than|but|and|with|to)\b.*\b(?:train|training)\b"),
        (12, r"@(devices|ranks|steps)\b.* that @\1 (?:does|did|has|is) not"),
    ),
    "breakdown": (
        (11, r"\bsmi\b|\bledger\b|\breconcil\w+|\bunaccounted|\bunattributed|\buntracked|\bunexplained|\bempty cache\b"),
        (8, r"\bbreakdown\b|\bbreak\b.*\bdown\b|\bcomposition\b|\bmakeup\b|\baccount for\b|\boverview\b|\bsummar\w+"),
        (8, rf"\b(?:what|who)(?: \w+){{0,3}} {_USES}(?: up)?(?: all)?(?: of)?(?: my| the| our)? {_GPU}(?! memory (?:on|in))"),
        (7, rf"\b(?:what|who)(?: else)? is (?:\w+ )?(?:on|in) (?:my |the )?{_GPU}|\bwhy is (?:my |the )?{_GPU} (?:memory )?(?:\w+ ){{0,2}}(?:full|at|high)\b"),
        (9, r"\bwhere\b.*\b(?:rest|remaining|missing|other @size|go|goes|going|gone|went)\b|\bmissing (?:gpu )?memory|\bmemory (?:is )?missing|not add up"),
        (11, r"\boverhead\b|\b(?:nccl|cublas|cudnn|librar\w+|driver|communicators?|process groups)\b(?! (?:calls?|ops?|operations?|traffic|time\w*|hang\w*|watchdog|collectives?|@collective|error))"),
        (12, r"\b(?:outside(?: of)?|non|not(?: \w+){0,2}) (?:the )?(?:py)?torch\b|\b(?:outside(?: of)?|non|not(?: in)?) (?:the )?(?:tensors?|allocator)\b|\b(?:py)?torch (?:does|can) not"),
        (13, rf"\b(?:someone|somebody|anyone|anybody|something|who|anything) else\b|\b(?:another|other|foreign|orphan\w*|zombie|old|leftover) (?:jobs?|users?|people|programs?)\b|\b(?:another|foreign|orphan\w*|zombie|other) process|\bforeign\b|\bshar\w+ (?:my|the) {_GPU}"),
        (15, r"(?<!peak )(?<!peak memory )\b(?:reserved|cached?)\b.*\ballocated\b|(?<!peak )(?<!peak memory )\ballocated\b.*\b(?:reserved|cached?)\b"),
        (7, rf"{_GPU}(?: memory)? (?:is|was|looks|gets|got) (?:\w+ ){{0,2}}(?:full|at @)|\b(?:process|pid)\b.* on {_GPU}"),
        (6, r"\bcach(?:e|ed|ing)\b|(?<!peak )(?<!max )(?<!peak memory )\breserved\b"),
        (7, rf"(?:@which_rank|@by_rank|\bprocesses).* (?:on|using) @devices"),
        (2, rf"\b(?:memory|usage)\b.*@devices|@devices.*\b(?:memory|usage)\b"),
        (10, r"\b(?:besides|other than|apart from|except|beyond) (?:my |the |our )?(?:tensors|model)\b|\bwhat else\b"),
        (9, r"\b(?:shows?|says?|reports?|uses?|at) @size.*\b(?:but|yet|though|although|while|before)\b.*(?:\b(?:nothing|anything|no tensors|only|empty|idle)\b|@size)"),
        (7, r"\b(?:split|divided?|shared?)\b.*@devices.*@by_rank|@devices (?:memory )?(?:usage )?@by_rank"),
    ),
    "peak": (
        (8, r"\bpeak(?:s|ed)?\b|\bmax(?:imum|ed)?\b"),
        (6, r"\bhighest\b|\bfullest\b|\bhow (?:high|full)\b|\bfootprint\b|\bmost memory (?:\w+ )?(?:ever|at once|at any)"),
        (17, r"\bhead ?room\b|\bhow (?:close|near|far)\b|\b(?:close|closest|near|nearest|nearly|almost|about) (?:\w+ )?(?:to )?(?:\w+ )?(?:oom|full|the limit|capacity|running out)"),
        (10, r"\b(?:margin|slack|spare)\b|\bhow much (?:\w+ ){0,2}(?:room|free|left|available)\b|\bfree memory\b|\bmemory (?:\w+ )?(?:left|free|available)\b"),
        (9, r"@which_(?:rank|device|step|node)\b.*(?:\b(?:most|least|highest|lowest|more|biggest|largest|fullest|worst)\b|@threshold)|\b(?:top|heaviest|hungriest|biggest|largest|worst)(?: @limit)? @which_(?:rank|device|step)"),
        (8, r"\b(?:ranks?|gpus?|devices?|process\w*|steps)\b(?: \w+){0,3} @threshold|\b(?:did|does|do) (?:we|it|i|memory|usage|@ranks|@devices|any\w+)(?: \w+){0,2} @threshold"),
        (5, rf"\bhow (?:much|many \w+)\b.*\b{_USES}|\bhow much (?:gpu )?memory\b|\btotal (?:gpu )?memory"),
        (9, rf"\bhow much (?:extra|more|additional)\b.*@phase|@phase.*\b(?:need\w*|requir\w+|overhead|extra)\b|\bhow much\b.*\b(?:does|do|in|during|for) (?:the )?@(?:phase|region)(?! allocat)"),
        (4, r"@by_(?:rank|device|node)"),
        (3, r"\bmemory\b.*\b(?:need|requir|us[ei])\w*|\b(?:need|requir)\w*.*\bmemory\b"),
        (6, r"\bpeak\w*(?: \w+){0,2} @by_(?:phase|step)|@which_phase.*\b(?:peak\w*|highest)|\bwhen\b.*\bpeak|@at_peak$(?<=^memory @at_peak)"),
        (1, r"\b(?:usage|consumption|memory (?:use|used|stats|statistics|allocated))\b|\bmemory\b.*@(?:ranks|local_ranks|nodes|hosts|steps|region)|@(?:ranks|nodes|hosts).*\bmemory"),
        (9, r"\b(?:top\w*|max\w*|cap\w*) out\b|\bhow (?:big|large|high|bad|full) (?:does|did)\b.*\b(?:get|go)\b|\bceiling\b|\bworst case\b"),
        (6, r"\bnear\b.*\b(?:limit|capacity)\b(?<!memory limit)"),
    ),
    "top_allocations": (
        (9, rf"\b(?:top|largest|biggest|heaviest|big|large|huge|worst|main|major|fattest|hottest|expensive|hungriest|dominant)\b(?: [\w@]+){{0,3}} (?:{_THINGS}|@category)\b"),
        (4, r"\b(?:top|largest|biggest|heaviest|hungriest)\b|@ranked"),
        (5, r"\b(?:allocations|tensors|allocation|tensor|blocks|hogs|offenders|holders|consumers|hotspots|culprits?)\b"),
        (12, _SITE),
        (9, r"@(?:by|which)_phase"),
        (7, r"@(?:file|line|module|op)\b"),
        (4, r"@call|\$name"),
        (8, r"@category"),
        (9, r"@category.*(?:@category|\bvs\b)"),
        (3, r"@threshold|@limit"),
        (2, r"@phase|@region|@excluded"),
        (6, rf"\b(?:what|who|which|where)\b(?: [\w@]+){{0,4}} (?:{_USES}|put\w*|placed?|own\w*|responsible|dominat\w+|contribut\w+|blame)\b"),
        (3, r"\bthe most\b|\bmost (?:of )?(?:the |my )?(?:gpu )?memory|\b(?:so much|all (?:of )?(?:the|my|that|this)) (?:gpu )?memory"),
        (6, r"\b(?:alive|live|living|resident|surviv\w+|left ?overs?|linger\w*|in memory)\b|\bstill (?:allocated|around|there|held|on)|\bwhat (?:is|was) left|\bremain(?:s|ed)\b"),
        (9, r"@born"),
        (3, r"\b(?:what|who|whose|which)\b.*@size|@size.*\b(?:what|who|whose|which)\b"),
        (7, r"\b(?:what|who|which)\b.*@at_(?:peak|end)"),
        (2, r"@at_(?:peak|end)"),
        (12, r"\b(?:what|who|why)\b.*\b(?:caus\w+|mak\w+ up|made up|contribut\w+|driv\w+|drove|behind|sets?|responsible|dominat\w+)\b.*\b(?:peak|spike)|\bwhy\b.*\bpeak\b.*\b(?:high|big|large)|\bexplain (?:the )?peak|\bpeak\b.*\b(?:made (?:up )?of|consist\w*|com\w+ from|what (?:holds|is in) it)"),
        (6, r"\bspik\w+|\bwhy\b.*(?:\b(?:so (?:much|high|big|large)|too (?:much|high))\b|@size)|\bwhere\b.*\b(?:allocated|com\w+ from|spent|used)"),
        (9, r"\b(?:un)?shard\w*|\b(?:ddp|fsdp|dataparallel)\b.*\b(?:memory|add\w*|cost\w*|doubl\w+)|\b(?:memory|doubl\w+)\b.*\b(?:ddp|fsdp)\b|\bhow (?:big|large) is (?:the |my )?(?:model|network|@)|\bmodel size|\bsize of (?:the|my) model"),
        (5, rf"\b{_THINGS}\b.*(?:@cpu|@at_failure)|@cpu (?:{_THINGS})"),
        (3, r"\b(?:what|who|which)\b.*\b(?:keep\w*|kept|ha(?:s|ve)|stor\w+|leav\w+|left|sit\w*|contain\w*)\b.*(?:@devices|@ranks|\bgpu\b|\bmemory\b)"),
    ),
}  # fmt: skip

ABOUT_MEMORY = r"\b(?:memory|allocat\w+|oom|leak\w*|tensors?|bytes|fragment\w*|contexts?|reserved|peak|rss|shm)\b|@(?:size|threshold|cpu|pasted)"

# A phase, category or module alone does not make a question one about memory.
ABOUT_SIZE = (
    rf"{ABOUT_MEMORY}|\b(?:{_USES}|{_THINGS}|how (?:much|many|big|large|heavy)|sizes?|top|\w+est(?<!best)(?<!test)|most|big|large|share|usage|vs|"
    r"breakdown|footprint|alive|live|left|still|\w*shard\w*|kept|put|show|list|spik\w+|surviv\w+|remain\w*|responsible)\b|@(?:by|which|limit|ranked|born|at)|^[@$\w]+(?: (?:on |of |in |and |for |, )*@\w+)*$"
)

# (pattern, reason, whether it holds even in a question that mentions memory)
OUT_OF_SCOPE = (
    (r"\b(?:memory|gpu) (?:bandwidth|clock|speed|temperature|latency)|\b(?:gpu|sm|@cpu|@devices) (?:util\w*|load\b)|\billegal memory|\bleak\w* (?:\w+ ){0,3}(?:labels?|test set|password|secret)|\b(?:data|label) leak", "memtrace records how much memory is held, and not that.", True),
    (r"\b(?:nan|nans|inf|accuracy|converg\w+|overfit\w*|underfit\w*|perplexity|learning rate|lr|hyperparam\w*|vanish\w+)\b|\bloss\b|@category (?:\w+ )?(?:explod\w+|norms?)|\bexploding @category", "memtrace records memory, and knows nothing of the values that a job computes.", False),
    (r"\b(?:slow|slower|slowest|slowdown|faster|fastest|speed\w*|throughput|latency|flops|tflops|mfu|utili[sz]ation|bandwidth|temperature|hot|power|watts?|fan|duration|eta)\b|\bhow (?:long|fast)\b(?!.*(?:until|before|till|@at_|grow))|\b(?:most|much) time\b|\bso long\b|\bper second", "memtrace records memory, and not speed.", False),
    (r"\b(?:weather|joke|poem|recipe|capital|install\w*|upgrade|price|buy|disk|password|email|translate|version)\b", "That is not about a job's memory.", False),
    (r"^what (?:is|are|does) an? \w+(?: \w+)?(?: mean)?$", "memtrace answers from a trace, and does not define terms.", True),
    (r"^(?:please |can you |could you )?(?:kill|delete|drop|remove|restart|reset|free(?: up)?|clear|release|write|send|stop|increase|train|run)\b(?! (?:memory|blocks?|cache) (?:@|on|at|left)| is\b| vs\b| and\b| fails| crash| died| memory$| calls| ops)", "memtrace reads a trace. It changes nothing, in the trace or in the job.", True),
    (r"\bhow (?:do|can|could|should|would) (?:i|we|you)\b|\bhow to\b|\bwhat (?:should|can|do) (?:i|we) (?:do|change|fix|try)|\bshould (?:i|we)\b|\b(?:what is|anything|something) wrong\b|\bany (?:problems|issues|advice|tips|suggestions)|\bdiagnos\w+", "For what is wrong and what to change, run `memtrace diagnose`.", None),
    (r"\b(?:will|would|can|could) (?:[\w@.]+ ){1,6}fit\b(?<!not fit)|\b(?:what|which|max\w*|largest|biggest|optimal|best) (?:\w+ )?batch size|\b(?:can|could) (?:i|we) (?:\w+ )?(?:increase|raise|double|use|afford|train)\b|\bwhat if\b|\bif (?:i|we) (?:use|double|switch|increase|change|add)|\bpredict\w*|\bwould (?:it|i|we)\b", "memtrace answers from what a job did, and does not predict another job.", True),
)  # fmt: skip

OTHER_RUN = (
    r"\b(?:yesterday\w*|baseline|last (?:week|night|time)\w*)\b|\b(?:previous|last|other|earlier|old|older|another|prior|2|both) (?:runs?|traces?|commit|version)\b|"
    r"\b(?:did|does|has) (?:the|my|that|this) (?:fix|change|patch) (?:\w+ )?(?:help|work|improve|reduce|save)\w*|\bbefore (?:and|vs) after\b|"
    r"\b(?:compare|diff|between) (?:the |these )?(?:runs|traces)\b|\b(?:compar\w+|diff\w*|vs|than)\b.*\b(?:to|with|vs|than|from|against) (?:the |a |my |that )?(?:\w+ )?(?:run|trace|branch|experiment)\b|\brun [ab\d]\b.*\brun [ab\d]\b|\bregress\w+|\b(?:than|vs) before$"
)
