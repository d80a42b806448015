import sys

from clusterql.service.cli import main

sys.exit(main())
