"""The tuned sizes at which one way to do a job gives way to another.

They decide speed, and at most the last bits of a result. ``python -m benchmarks.thresholds`` times
the jobs on either side of each crossover, and prints where it lies on the machine at hand.
Between processors the best values differ by up to four times, which costs up to about 15%.
"""

# Threads. Work is counted in multiply-adds.
SMALL_JOB = 16_000_000  # less is done sooner than threads can share it
HEAD_START = 4_500_000  # what the caller does while the other threads wake and report back
PRODUCT_BLOCK = 384  # rows of a matrix product that repay packing its other factor again
THREADED_CHECK = 2**20  # fewer numbers are checked for NaN before a second thread has woken

# Search. Costs are in differences of one feature.
SMALL_SEARCH = 12_000_000  # what is done before threads could share it
PREFILTER_SETUP = 500_000  # less cannot repay the float32 prefilter
FEW_QUERIES = 24  # up to here heaps beat shortlists; on a large gallery, up to ten times as many
LONGEST_SHORTLIST = 48
WIDEST_SHORTLIST = 512
CODED_QUERIES = 24  # the fewest that repay rounding a gallery to 8 bits
CODED_ITEMS = 2**16  # a gallery's numbers times k; with fewer, codes save nothing
CODED_SCAN = 2**22  # bytes of rows, over all queries; fewer are read before the queries are rounded
NARROWEST_CODES = 24  # shorter rows go faster through shortlists, if the gallery is long

# Other kernels.
FEW_ROWS = (
    3  # with no more on one side, differences give a matrix of distances sooner than products
)
WIDE_SCATTER = 384  # from this width threads share a scatter's columns, and each centres every row
NARROW_ROWS = 6  # shorter rows would leave most of a vector empty, and are read by column

# Budgets, which bound memory and waiting. They are not crossovers.
LONGEST_TASK = 10_000_000_000  # about a tenth of a second of work, so that Ctrl-C is prompt
WIDEST_BLEND = 192  # a strip of 16 covariances this wide takes 4.7 MB, and must stay in cache
CONVERTED_ITEMS = 2**18  # input that needs converting is taken 2 MB at a time
GALLERY_ITEMS = 2**26  # of a gallery that is searched where it lies
CONVERTED_GALLERY_ITEMS = 2**22  # of one that is converted or whitened first
