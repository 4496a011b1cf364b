// An OPC UA client on node-opcua. It takes a JSON request on each line of its input, and answers each with a line.
const { X509Certificate } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { AttributeIds, ClientMonitoredItem, DataType, MessageSecurityMode, OPCUAClient, SecurityPolicy, TimestampsToReturn } =
  require("node-opcua-client");

let client, session, space;
const changes = [];
const nodeId = (name) => `ns=${space};s=${name}`;

const ACTIONS = {
  async connect({ port, encrypted, trusted, userName, password }) {
    await client?.disconnect();
    client = OPCUAClient.create({
      endpointMustExist: false,
      connectionStrategy: { maxRetry: 0 },
      securityMode: encrypted ? MessageSecurityMode.SignAndEncrypt : MessageSecurityMode.None,
      securityPolicy: encrypted ? SecurityPolicy.Basic256Sha256 : SecurityPolicy.None,
    });
    if (trusted) {
      await client.clientCertificateManager.initialize();
      await client.clientCertificateManager.trustCertificate(new X509Certificate(readFileSync(trusted)).raw);
    }
    await client.connect(`opc.tcp://127.0.0.1:${port}/`);
    session = await client.createSession(userName ? { type: 1, userName, password } : undefined);
    space = (await session.readNamespaceArray()).indexOf("urn:coal-edge");
    return "Good";
  },
  async read({ name }) {
    const { statusCode, value } = await session.read({ nodeId: nodeId(name), attributeId: AttributeIds.Value });
    return statusCode.isGood() ? value.value : statusCode.name;
  },
  async write({ name, type, value }) {
    const variant = { dataType: DataType[type], value };
    return (await session.write({ nodeId: nodeId(name), attributeId: AttributeIds.Value, value: { value: variant } })).name;
  },
  async subscribe({ name }) {
    const subscription = await session.createSubscription2({ requestedPublishingInterval: 50, publishingEnabled: true });
    const item = { nodeId: nodeId(name), attributeId: AttributeIds.Value };
    const monitored = ClientMonitoredItem.create(subscription, item, { queueSize: 10 }, TimestampsToReturn.Both);
    monitored.on("changed", ({ statusCode, value }) => changes.push(statusCode.isGood() ? value.value : statusCode.name));
    return "Good";
  },
  changes: async () => changes,
};

(async () => {
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    const answer = await ACTIONS[request.action](request).catch((error) => `refused: ${error.message}`);
    console.log(`ANSWER ${JSON.stringify(answer)}`);
  }
  process.exit();
})();
