# The JSON Schema of SARIF 2.1.0, from a package of Microsoft's.
npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0 >/dev/null
tar -xzOf ./*.tgz package/lib/schemas/sarif-2.1.0-rtm.5.json >schema.json
