import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;

/** A JMS application for the tests: URL USER PASSWORD, then "send QUEUE" or "receive QUEUE". */
public class Client {
    public static void main(String[] args) throws Exception {
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection(args[1], args[2]);
        try {
            run(connection, args);
        } finally {
            connection.close();
        }
    }

    static void run(Connection connection, String[] args) throws Exception {
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Queue queue = session.createQueue(args[4]);
        if (args[3].equals("send")) {
            TextMessage text = session.createTextMessage("{\"amount\": 10.50}");
            text.setStringProperty("JMSXGroupID", "G1");
            text.setIntProperty("tries", 3);
            text.setJMSCorrelationID("c-1");
            text.setJMSType("order");
            BytesMessage bytes = session.createBytesMessage();
            bytes.writeBytes("Geb\u00fchr".getBytes("UTF-8"));
            MapMessage map = session.createMapMessage();
            map.setLong("n", 5);
            StreamMessage stream = session.createStreamMessage();
            stream.writeBoolean(true);
            Message[] all = {text, bytes, map, stream, session.createTextMessage(), session.createObjectMessage("never decoded")};
            for (Message message : all) {
                session.createProducer(queue).send(message);
            }
        } else {
            TextMessage text = (TextMessage) session.createConsumer(queue).receive(20_000);
            boolean persistent = text.getJMSDeliveryMode() == DeliveryMode.PERSISTENT;
            System.out.println(text.getText() + " " + text.getStringProperty("JMSXGroupID") + " " + persistent);
        }
    }
}
